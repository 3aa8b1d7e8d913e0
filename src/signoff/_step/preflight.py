"""What is wrong with the repository or the settings, as far as that shows without running anything.

`doctor` lists it all. A run logs the warnings, and stops at a problem before it calls an agent.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from typing import Literal, NamedTuple

from signoff._checks.filters import filters_named, missing_filters
from signoff._core.commands import words_of
from signoff._core.files import is_project_content, is_test_module, is_under
from signoff._core.globs import matches
from signoff._core.manifests import is_broken
from signoff._core.parts import finds_parts
from signoff._core.stacks import MAX_STACKS
from signoff._core.text import summarize_list
from signoff._host.environment import Environment
from signoff._host.git_settings import LFS
from signoff._host.repo import TOOL_OUTPUT
from signoff._host.services import missing_files
from signoff._step.reports import problems_with_urls


class Trouble(NamedTuple):
    subject: str
    state: Literal["warning", "problem"]
    detail: str


def troubles(environment: Environment, commit: str) -> Iterator[Trouble]:
    yield from _filters(environment, commit)
    yield from _services(environment, commit)
    yield from (Trouble("parts", "warning", text) for text in _unguarded_parts(environment, commit))
    yield from (Trouble("settings", "warning", text) for text in _settings(environment))


def _filters(environment: Environment, commit: str) -> Iterator[Trouble]:
    store = environment.store
    for name in sorted(filters_named(store, commit)):
        commands = store.git_settings.filters.get(name, {})
        programs = (next(iter(words_of(command)), "") for command in commands.values())
        if missing := [p for p in programs if re.fullmatch(r"[\w./-]+", p) and not _exists(environment, p)]:
            detail = f"git's filter {name} needs {missing[0]}, which is not installed"
            yield Trouble("git", "problem", detail)
        elif name in missing_filters(store, commit):
            remedy = {LFS: "`git lfs install`", "git-crypt": "`git-crypt unlock`"}.get(name, "set it up")
            detail = (
                f"git's filter {name} is not set up here, so no task can write its files. Remedy: {remedy}"
            )
            yield Trouble("git", "warning", detail)


def _exists(environment: Environment, program: str) -> bool:
    is_shell_word = program in ("cd", "exec", "if", "case", "for", "while", "export", "set", ".", "command")
    return is_shell_word or bool(shutil.which(environment.repo.root / program if "/" in program else program))


def _services(environment: Environment, commit: str) -> Iterator[Trouble]:
    store, config = environment.store, environment.config
    entries, users = store.entries(commit), store.repo.git.resolve("HEAD")

    def is_in_clones(path: str) -> bool:
        is_built = store.repo.git.output_or_none("check-ignore", "--", path) or matches(TOOL_OUTPUT, path)
        is_copied = any(is_under(path, name) for name in config.checks.copy_)
        return path in entries or entries.has_folder(path) or is_copied or bool(is_built)

    for name, service in config.services.items():
        if missing := missing_files(service, is_in_clones):
            is_new_project = not (users and store.entries(users).has(is_project_content))
            detail = f"the service {name} starts with {missing[0]}, which is not committed"
            detail += "; it is left out until a task writes that" if is_new_project else "; commit it"
            yield Trouble(f"service {name}", "warning" if is_new_project else "problem", detail)


def _unguarded_parts(environment: Environment, commit: str) -> Iterator[str]:
    checks, stacks = environment.config.checks, environment.stacks(commit)
    entries = environment.store.entries(commit)
    for part in checks.parts:
        if part.folder and not entries.has_folder(part.folder):
            yield f"checks.parts has {part.folder}, but no such folder is committed, so it guards nothing yet"
    manifests = {posixpath.join(s.path, name) for s in stacks for name in ("package.json", "pyproject.toml")}
    for path in sorted(manifests):
        if path in entries and is_broken(path, environment.store.text(entries[path])):
            yield f"{path} does not parse, so its usual commands may be wrong or missing"
    if len(stacks) == MAX_STACKS:
        yield f"only {MAX_STACKS} parts are found by themselves; list any others under [[checks.parts]]"
    guarded = [part.folder for part in environment.settings(commit).parts if part.suite]
    tests = (path for path in entries.where(is_test_module) if not any(is_under(path, f) for f in guarded))
    if guarded and (
        homes := sorted({f"{path.partition('/')[0]}/" if "/" in path else path for path in tests})
    ):
        yield f"no suite was found for the tests in {summarize_list(homes)}; add one under [[checks.parts]]"
    listed = {part.folder for part in checks.parts}
    others = [f"{s.path}/" for s in stacks if s.suite and s.path and s.path not in listed]
    if others and checks.suite and not finds_parts(checks, stacks):
        yield (
            f"the tests in {summarize_list(others)} guard the work only if checks.suite runs them. "
            "If it does not, list them under [[checks.parts]]"
        )


def _settings(environment: Environment) -> Iterator[str]:
    config, root = environment.config, environment.repo.root
    yield from problems_with_urls(config.reports.notify)
    for name in config.checks.copy_:
        if not ((root / name).is_file() or (root / name).is_dir()):
            yield f"checks.copy names {name}, but the checkout has no such file or folder"
    for name in config.checks.env:
        if name not in os.environ:
            yield f"checks.env names {name}, but that variable is not set"
    if config.checks.docker:
        yield "checks.docker is on: through Docker, agents and checks can do all that you can on this machine"
