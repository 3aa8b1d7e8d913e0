"""Decides how each part of a commit gets its dependencies."""

import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from signoff._core.commands import in_folder, paths_named
from signoff._core.config import Checks
from signoff._core.files import folders_above, is_manifest, is_under, name_of
from signoff._core.mixed_files import without_tests
from signoff._core.parts import finds_parts
from signoff._core.stacks import Stack
from signoff._core.text import digest
from signoff._host import dependencies
from signoff._host.store import Entry, Store

_HAS_DISTRIBUTIONS = """import sys
sys.path[:] = filter(None, sys.path)  # This runs outside the sandbox, and must import nothing of the project.
from importlib.metadata import distribution
list(map(distribution, sys.argv[1:]))
"""
_ALWAYS_INSTALLED = ("Go", "Rust")
"""Without their `setup`, which is quick, no command of theirs works offline."""


class Install(NamedTuple):
    """What gives one folder its dependencies."""

    folder: str
    key: str
    """Changes whenever the install has to be done again."""
    configured: tuple[str, ...] = ()
    """Commands from the settings. If one fails, no check can run."""
    copied: tuple[str, ...] = ()
    """Dependency folders of the user's checkout."""
    usual: tuple[Stack, ...] = ()
    """Stacks whose usual `setup` runs. A failure is left for the checks to report."""


class InstallRules(NamedTuple):
    """When more is installed than usual."""

    for_any_suite: bool = False
    """Install what is missing, even for a suite command of the user's own."""
    may_be_stale_from: tuple[str, ...] = ()
    """Commits other than HEAD for which the user may have installed their dependencies."""


class InstallPlanner:
    def __init__(
        self, store: Store, checks: Checks, stacks_of: Callable[[str], Sequence[Stack]], rules: InstallRules
    ) -> None:
        self._store, self._checks, self._stacks_of, self._rules = store, checks, stacks_of, rules
        self._manifest_hash = lru_cache(maxsize=10_000)(self._hash_manifest)
        self._python_has = cache(self._probe_python)

    def installs_for(self, commit: str) -> list[Install]:
        """The installs in the order in which they run, shallowest first."""
        checks, entries = self._checks, self._store.entries(commit)
        if checks.setup == "" and not checks.parts:
            return []
        listed = [part for part in checks.parts if not part.folder or entries.has_folder(part.folder)]
        setups = [("", checks.setup), *((part.folder, part.setup) for part in listed)]
        stacks = self._stacks_of(commit)
        if checks.setup and not finds_parts(checks, stacks):  # That one command serves the whole project.
            stacks = [stack for stack in stacks if any(part.folder == stack.path for part in listed)]
        members = {stack.path for stack in stacks} - {stack.path for stack in stacks if stack.setup}
        folders = {folder for folder, setup in setups if setup is not None or folder not in members}
        folders |= {"", *(stack.path for stack in stacks if stack.setup)}
        installs = []
        for folder in sorted(folders):
            given = [setup for place, setup in setups if place == folder and setup is not None]
            if given:
                installs.append(self._configured(commit, folder, tuple(filter(None, given))))
            elif checks.setup != "":
                is_listed = any(part.folder == folder for part in listed)
                is_wanted = self._rules.for_any_suite or is_listed or finds_parts(checks, stacks)
                own = [stack for stack in stacks if stack.path == folder and stack.setup]
                installs.append(self._automatic(commit, folder, own, folders, is_wanted=is_wanted))
        return [install for install in installs if install.configured or install.copied or install.usual]

    def _configured(self, commit: str, folder: str, setups: tuple[str, ...]) -> Install:
        commands = tuple(in_folder(folder, setup) for setup in setups)
        scripts = "".join(self._version_of_files_named(commit, command) for command in commands)
        return Install(
            folder, digest(f"{commands} {self._manifests_hash(commit, folder)} {scripts}"), commands
        )

    def _automatic(
        self, commit: str, folder: str, stacks: list[Stack], folders: set[str], *, is_wanted: bool
    ) -> Install:
        """Copy what the user has installed, and run a stack's usual `setup` if that is not enough.

        Unless `is_wanted`, the user's own suite command is taken to bring what the user's commit needs.
        """
        copied = tuple(
            path
            for path in self._borrowable
            if next(f for f in folders_above(path) if f in folders) == folder
        )
        manifests = self._manifests_hash(commit, folder)
        installed_for = (self._user_commit, *self._rules.may_be_stale_from)
        is_changed = any(manifests != self._manifests_hash(other, folder) for other in installed_for)

        def needs_setup(stack: Stack) -> bool:
            if any(os.path.join(folder, name) in copied for name in stack.installs_into):
                return is_changed
            if not (is_changed or is_wanted or stack.name.startswith(_ALWAYS_INSTALLED)):
                return False
            names = stack.distributions
            return names is None or (bool(names) and not self._python_has(folder, names))

        usual = tuple(filter(needs_setup, stacks))
        state = self._borrowed_state if copied else ""
        key = digest(f"{folder} {manifests} {copied} {state} {[stack.setup for stack in usual]}")
        return Install(folder, key, copied=copied, usual=usual)

    def _probe_python(self, folder: str, distributions: tuple[str, ...]) -> bool:
        """Whether the Python that the user's shell would find in this folder has all these packages."""
        root = self._store.repo.root
        venvs = [
            root / above / name / "bin" for above in folders_above(f"{folder}/") for name in (".venv", "venv")
        ]
        path = os.pathsep.join([*map(str, venvs), *os.get_exec_path()])
        python = shutil.which("python", path=path) or shutil.which("python3", path=path)
        return (
            python is not None
            and not subprocess.run(
                [python, "-B", "-c", _HAS_DISTRIBUTIONS, *distributions],
                cwd=root,
                input=b"",
                capture_output=True,
            ).returncode
        )

    def _manifests_hash(self, commit: str, folder: str) -> str:
        """A hash of the manifests that decide a folder's dependencies, without their test settings.

        Those of the same kind elsewhere count too, since one part may install another by its path.
        """
        entries = self._store.entries(commit)
        manifests = entries.where(is_manifest)
        kinds = {name_of(path) for path in manifests if is_under(path, folder)}
        relevant = (path for path in manifests if name_of(path) in kinds)
        return digest(repr([(path, self._manifest_hash(path, entries[path])) for path in relevant]))

    def _hash_manifest(self, path: str, entry: Entry) -> str:
        return digest(repr(without_tests(path, self._store.text(entry))))

    def _version_of_files_named(self, commit: str, command: str) -> str:
        """A string that changes with any file that the command names, such as its script."""
        entries, versions = self._store.entries(commit), []
        for name in sorted(paths_named(command)):
            if name in entries and not is_manifest(name):
                versions.append(entries[name].blob)
            elif name.startswith("/") and os.path.isfile(name):
                versions.append(str(os.stat(name).st_mtime_ns))
        return "".join(versions)

    @cached_property
    def _user_commit(self) -> str:
        return self._store.repo.git.resolve("HEAD") or self._store.empty_commit

    @cached_property
    def _borrowable(self) -> list[str]:
        return dependencies.borrowable(self._store.repo.root, self._store.entries(self._user_commit))

    @cached_property
    def _borrowed_state(self) -> str:
        """A string that changes when the user installs or removes a package."""
        folders = [self._store.repo.root / folder for folder in self._borrowable]
        watched: list[Path] = [p for folder in folders for p in (folder, *folder.glob("lib/*/site-packages"))]
        return repr([(str(path), path.stat().st_mtime_ns) for path in watched])
