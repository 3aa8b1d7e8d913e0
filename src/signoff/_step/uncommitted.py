"""Tests and docs that a task names and that the user has not committed, and the files of hidden checks."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from signoff._agents.prompts import MAX_DOCS
from signoff._core.commands import folders_entered, is_check_script, paths_named, scripts_run
from signoff._core.contract import Contract, Criterion, criteria_with_commands
from signoff._core.errors import UsageError
from signoff._core.files import is_code, is_test
from signoff._core.model import user_input
from signoff._core.text import clip
from signoff._core.user_files import read_text
from signoff._host.repo import Repo
from signoff._journal import Journal

_MAX_TEST_BYTES = 1_000_000
_SYSTEM_PREFIXES = ("/usr/", "/bin/", "/sbin/", "/lib", "/dev/", "/proc/", "/sys/", "/etc/", "/nix/")


def with_uncommitted_files(repo: Repo, journal: Journal, contract: Contract, *, by_user: bool) -> Contract:
    """Return the contract with its uncommitted tests embedded, and store its docs in the journal.

    Clones hold only what is committed, so they would otherwise lack these files.
    """
    for path in contract.docs:
        if (repo.root / path).exists() or journal.get_meta(f"doc {path}") is None:
            journal.set_meta(f"doc {path}", clip(read_text(repo.root / path), MAX_DOCS))
    for _, command in criteria_with_commands(contract):
        if re.search(rf"\bcd [\"']?{re.escape(str(repo.root))}", command):
            raise UsageError(
                "checks run in a clone, starting at its root; take the `cd` to your checkout out"
            )
    globs = {
        name: tuple(glob.removeprefix(str(repo.root)) for glob in getattr(contract, name))
        for name in ("scope", "may_change")
    }
    visible = {
        path
        for _, command in criteria_with_commands(contract, hidden=False)
        for path in _names(repo, command)
    }
    commands = [
        *journal.board.hidden_commands(),
        *(c for _, c in criteria_with_commands(contract, hidden=True)),
    ]
    hidden = {path for command in commands for path in _names(repo, command)}

    def is_secret(path: str) -> bool:
        """Whether a hidden check names the file, unless the user's visible check names it as specifically."""
        return _longest_match(hidden, path) > (_longest_match(visible, path) if by_user else 0)

    criteria = tuple(_with_files(repo, c, visible, is_secret) for c in contract.criteria)
    return contract._with(criteria=criteria, **globs)


def _names(repo: Repo, command: str) -> set[str]:
    """The paths that a command names, and any folder that it enters with tests or nothing committed."""
    return paths_named(command) | {
        folder
        for folder in folders_entered(command)
        if is_test(f"{folder}/") or repo.git.output_or_none("cat-file", "-e", f"HEAD:{folder}") is None
    }


def _longest_match(names: set[str], path: str) -> int:
    """The length of the longest name that is `path` or a folder above it, or 0 if there is none."""
    return max((len(name) for name in names if f"{path}/".startswith(f"{name}/")), default=0)


def _with_files(
    repo: Repo, criterion: Criterion, visible: set[str], is_secret: Callable[[str], bool]
) -> Criterion:
    files, command = dict(criterion.files), criterion.command or ""
    if repo.private:
        paths = _files_to_hide(repo, command, visible) if criterion.hidden else []
    else:
        paths = _uncommitted(repo, _names(repo, command), hidden=criterion.hidden)
    for path in paths:
        if criterion.hidden or (is_test(path) and is_code(path) and not is_secret(path)):
            if (repo.root / path).stat().st_size > _MAX_TEST_BYTES:
                raise UsageError(f"{path} is not committed, and is too large to keep with the task")
            files[path] = read_text(repo.root / path)
    with user_input():
        return Criterion.model_validate(criterion.model_dump() | {"files": files})


def _files_to_hide(repo: Repo, command: str, visible: set[str]) -> list[str]:
    """The test files of a hidden check, in a project that is not a git repository.

    Every file of such a folder goes into the clones, so these must be kept out.
    """
    names = [
        n for n in _names(repo, command) if not any(f"{other}/".startswith(f"{n}/") for other in visible)
    ]
    scripts, unseen = scripts_run(command), _uncommitted(repo, names, hidden=True)

    def belongs_to_check(path: str) -> bool:
        return is_test(path) or (
            path in scripts and is_check_script(path, read_text(repo.root / path), command)
        )

    for name in names:
        if (
            not name.startswith(("/", ".."))
            and os.path.isfile(repo.root / name)
            and name not in unseen
            and belongs_to_check(name)
        ):
            raise UsageError(
                f"agents can already see {name}; keep a hidden check under a new name, or elsewhere"
            )
    return list(filter(belongs_to_check, unseen))


def keep_out_of_snapshots(repo: Repo, contract: Contract) -> None:
    """In a project that is not a git repository, exclude the files of hidden checks from its snapshots."""
    if repo.private:
        with (repo.git_dir / "info" / "exclude").open("a", encoding="utf-8") as excluded:
            excluded.writelines(f"/{path}\n" for c in contract.criteria if c.hidden for path in c.files)


def _uncommitted(repo: Repo, names: Iterable[str], *, hidden: bool) -> list[str]:
    """The files among or under these relative names that git does not track."""
    names = [
        n
        for n in names
        if n not in ("", ".") and not n.startswith(("/", "..")) and os.path.exists(repo.root / n)
    ]
    if not names:
        return []
    ignored = () if hidden else ("--exclude-standard",)
    listed = repo.git.fields("--literal-pathspecs", "ls-files", "-z", "--others", *ignored, "--", *names)
    return [p for p in listed if "__pycache__" not in p and "/bin/" not in p and (repo.root / p).is_file()]


def hidden_check_paths(repo: Repo, commands: Iterable[str]) -> set[Path]:
    """The paths of the user's files that hidden checks name. No agent or visible check may see them."""
    hidden_paths, needed = set(), [repo.root, Path.home(), *map(Path, os.get_exec_path())]
    for command in commands:
        names = _names(repo, command)
        hidden_paths |= {repo.root / path for path in _uncommitted(repo, names, hidden=True)}
        for path in (
            Path(name) for name in names if name.startswith("/") and not name.startswith(_SYSTEM_PREFIXES)
        ):
            if path.parent.name != "bin" and not any(other.is_relative_to(path) for other in needed):
                hidden_paths.add(path)
    caches = {path.parent / "__pycache__" for path in hidden_paths} | {repo.root / ".pytest_cache"}
    return hidden_paths and hidden_paths | caches
