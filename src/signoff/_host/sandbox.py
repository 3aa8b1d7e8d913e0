"""Chooses a sandbox, and confines commands in it. There the machine is read-only, and secrets are hidden."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from signoff._core.config import Config, SandboxName
from signoff._host.hidden import docker_sockets, folders_with_logins, hidden_paths, programs_of_the_session
from signoff._host.repo import Repo
from signoff._host.sandboxes.base import Access, SandboxKind, View
from signoff._host.sandboxes.bubblewrap import Bubblewrap
from signoff._host.sandboxes.landlock import Landlock
from signoff._host.sandboxes.sandbox_runtime import SandboxRuntime

_KINDS: dict[SandboxName, SandboxKind] = {
    kind.name: kind for kind in (Bubblewrap(), Landlock(), SandboxRuntime())
}


def _choose(config: Config) -> tuple[SandboxKind | None, list[str]]:
    """Returns the first sandbox that works, and why those before it do not."""
    wanted = config.sandbox.kind
    if wanted == "none":
        return None, ['sandbox.kind is "none"']
    if wanted == "auto" and not config.sandbox.bubblewrap:
        return None, ["sandbox.bubblewrap is false"]
    usual: list[SandboxName] = ["bubblewrap", "landlock"] if sys.platform == "linux" else ["sandbox-runtime"]
    problems: list[str] = []
    for name in usual if wanted == "auto" else [wanted]:
        if not (problem := _KINDS[name].problem()):
            return _KINDS[name], problems
        problems.append(problem)
    return None, problems


def sandbox_problem(config: Config) -> str | None:
    """Returns why there is no sandbox under these settings, or None if there is one."""
    kind, problems = _choose(config)
    return None if kind else ". ".join(problems)


class Sandbox:
    def __init__(self, repo: Repo, config: Config, hidden_files: Callable[[], set[Path]] = set) -> None:
        """`hidden_files` returns the paths at which the user keeps the files of hidden checks."""
        self._repo, self._config, self.hidden_files = repo, config, hidden_files
        self.kind, problems = _choose(config)
        self.problem = ". ".join(problems)
        """Why a better sandbox, or any at all, cannot be used. Empty if nothing is wrong."""
        self.is_on = self.kind is not None
        self.name: SandboxName = self.kind.name if self.kind else "none"
        self.leaves_open = self.kind.leaves_open if self.kind else "everything that the user may do"
        self.ends_all_processes = bool(self.kind and self.kind.ends_all_processes)

    def wrap(self, argv: Sequence[str], cwd: Path, access: Access, needs: Sequence[Path]) -> list[str]:
        """Returns the command line that sandboxes `argv`. Paths in `needs` stay readable in /tmp and /run."""
        if not self.kind:
            return list(argv)
        repo = self._repo
        project = [repo.root, repo.common_dir, Path.home()]
        view = View(
            hidden=self.hidden(may_read_hidden=access.may_read_hidden),
            needed=_given_and_resolved([*needs, *project, *_linked_programs()]),
            project=project,
            programs=programs_of_the_session(os.environ.get("PATH", "")),
            sockets=docker_sockets()[:1] if self._config.checks.docker else [],
            login_folders=folders_with_logins(repo, self._config),
        )
        objects = [path for path in [repo.common_dir / "objects"] if repo.private and path.exists()]
        return self.kind.wrap(argv, cwd, replace(access, read_only=[*objects, *access.read_only]), view)

    def enforcing(self, access: Access) -> AbstractContextManager[None]:
        return self.kind.enforcing(access) if self.kind else nullcontext()

    def hidden(self, *, may_read_hidden: bool = False) -> list[Path]:
        return hidden_paths(self._repo, self._config, () if may_read_hidden else self.hidden_files())


@cache
def _linked_programs() -> list[Path]:
    """The targets of symlinks on PATH that lie in /tmp or /run, which the sandbox empties."""
    links = (link for folder in os.get_exec_path() for link in Path(folder).glob("*") if link.is_symlink())
    return [Path(target) for target in map(os.path.realpath, links) if target.startswith(("/tmp/", "/run/"))]


def _given_and_resolved(paths: Iterable[Path]) -> set[str]:
    known: dict[str, str] = {}
    return {form for path in set(map(str, paths)) for form in (os.path.normpath(path), _real(path, known))}


def _real(path: str, known: dict[str, str]) -> str:
    """Like `realpath`, but resolves each shared parent folder only once."""
    parent, name = os.path.split(path)
    if name in ("", ".", ".."):
        return os.path.realpath(path)
    if path not in known:
        below = os.path.join(_real(parent, known), name)
        known[path] = os.path.realpath(below) if os.path.islink(below) else below
    return known[path]
