"""The bubblewrap sandbox. In it, the file system is read-only, and secrets and signoff's state are hidden."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from signoff._backends import BACKENDS
from signoff._core.config import Config
from signoff._host.registries import files_with_credentials
from signoff._host.repo import Repo, cache_root

_SECRETS_IN_HOME = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .npmrc .pgpass .password-store
    .vault-token .cargo/credentials.toml .gradle/gradle.properties
    .config/gh .config/gcloud .config/git/credentials .config/op
    .local/share/keyrings .mozilla .config/google-chrome .config/chromium .bash_history .zsh_history
""".split()
_SECRETS_IN_HOME += [path for backend in BACKENDS.values() for path in backend.private_paths]
_ACCELERATORS = ("nvidia*", "dri", "kfd", "dxg", "accel*")
_EMPTY_FILE = Path(__file__).with_name("empty")
"""Takes the place of a hidden file. /dev/null would not do: there it cannot be opened, which stops Yarn."""
_SHORT_TMPDIR = "/tmp/signoff-tmp"
_TO_MAP_ROOT = ["--cap-add", "CAP_SETFCAP"]
_AS_NOBODY = "--unshare-user --uid 65534 --gid 65534 --cap-drop ALL --dev-bind / / --".split()
"""For a second bubblewrap inside the first. In a container, one with its own users cannot mount /proc."""
_BASE_FLAGS = """
    --ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc --die-with-parent --new-session
    --cap-drop ALL
""".split()


@cache
def bubblewrap_problem() -> str | None:
    """Why bubblewrap cannot be used here, or None if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    probe = subprocess.run(
        ["bwrap", *_BASE_FLAGS, "--unshare-net", "/bin/sh", "-c", ":"], capture_output=True
    )
    return f"bubblewrap does not work here: {os.fsdecode(probe.stderr).strip()}" if probe.returncode else None


def _bwrap() -> str:
    return shutil.which("bwrap") or "bwrap"


@cache
def can_show_root_as_nobody() -> bool:
    probe = [_bwrap(), *_BASE_FLAGS, *_TO_MAP_ROOT, _bwrap(), *_AS_NOBODY, "/bin/sh", "-c", ":"]
    return not subprocess.run(probe, capture_output=True).returncode


def sandbox_problem(config: Config) -> str | None:
    """Returns why the sandbox is off under these settings, or None if it is on."""
    return bubblewrap_problem() if config.sandbox.bubblewrap else "sandbox.bubblewrap is false"


@dataclass(frozen=True)
class Access:
    """What one sandboxed process may access."""

    writable: Sequence[Path]
    network: bool
    read_only: Sequence[Path] = ()
    """Paths that are read-only, even inside a writable folder."""
    throwaway: Sequence[Path] = ()
    """Empty folders and files that are writable even inside a `read_only` folder."""
    temporary: Path | None = None
    """The folder for TMPDIR. It is shown under a short name, since a Unix socket's path must be short."""
    may_read_hidden: bool = False
    """True for a hidden check, which may read the files of hidden checks."""
    accelerators: bool = False
    as_nobody: bool = False
    """Show the user as `nobody`, with the same rights. Servers such as PostgreSQL refuse to run as root."""


class Sandbox:
    def __init__(self, repo: Repo, config: Config, hidden_files: Callable[[], set[Path]] = set) -> None:
        """`hidden_files` returns the paths at which the user keeps the files of hidden checks."""
        self._repo, self._config, self.hidden_files = repo, config, hidden_files
        self.problem = sandbox_problem(config)
        self.is_on = self.problem is None
        self.name: Literal["bubblewrap", "none"] = "bubblewrap" if self.is_on else "none"

    def wrap(self, argv: Sequence[str], cwd: Path, access: Access, needs: Sequence[Path]) -> list[str]:
        """Returns the command line that sandboxes `argv`. Paths in `needs` stay readable in /tmp and /run."""
        if not self.is_on:
            return list(argv)
        flags = [*_BASE_FLAGS, *(() if access.network else ("--unshare-net",))]
        if access.as_nobody:
            flags, argv = flags + _TO_MAP_ROOT, [_bwrap(), *_AS_NOBODY, *argv]
        if access.accelerators:
            flags += _binds("--dev-bind", (p for name in _ACCELERATORS for p in Path("/dev").glob(name)))
        needed = _given_and_resolved(
            [*needs, Path(_bwrap()), self._repo.root, self._repo.common_dir, Path.home(), *_linked_programs()]
        )
        for emptied in map(Path, ("/tmp",) if access.network else ("/tmp", "/run")):
            flags += ["--tmpfs", str(emptied), *_binds("--ro-bind", _children_holding(emptied, needed))]
        hidden = self.hidden(may_read_hidden=access.may_read_hidden)
        flags += _masks(hidden) + _programs_of_the_session(os.environ.get("PATH", ""))
        flags += _binds("--bind-try", _docker_sockets()[:1] if self._config.checks.docker else [])
        flags += _binds("--ro-bind-try", [self._repo.common_dir / "objects"] if self._repo.private else [])
        flags += _binds("--bind", access.writable) + _binds("--ro-bind", access.read_only)
        granted = [*access.writable, *access.read_only]
        flags += _masks(
            path
            for path in hidden
            if any(g in path.parents for g in granted) and not any(g.is_relative_to(path) for g in granted)
        )
        for path in access.throwaway:
            flags += _binds("--bind", [path]) if path.is_file() else ["--tmpfs", str(path)]
        if access.temporary:
            flags += ["--bind", str(access.temporary), _SHORT_TMPDIR, "--setenv", "TMPDIR", _SHORT_TMPDIR]
        return [_bwrap(), *flags, "--chdir", str(cwd), "--", *argv]

    def hidden(self, *, may_read_hidden: bool = False) -> list[Path]:
        """Returns the paths to hide. Each is resolved and exists, and none is inside another."""
        repo, home, cluster = self._repo, Path.home(), self._config.cluster
        xauthority_files = [f"{home}/.Xauthority", os.environ.get("XAUTHORITY", "")]
        paths: list[Path | str] = [
            *(repo.state_root, cache_root(), *_session_folders(), *_docker_sockets()),
            *files_with_credentials(repo.root),
            *(f"{home}/{name}" for name in _SECRETS_IN_HOME),
            # A variable such as CODEX_HOME can move an agent's login file out of the home folder.
            *(login for backend in BACKENDS.values() for login in backend.logins().values()),
            *(() if "DISPLAY" in self._config.checks.env else filter(os.path.isfile, xauthority_files)),
            *(path for path in repo.root.glob(".env*") if path.is_file()),
            *(repo.root / Path(name).expanduser() for name in self._config.sandbox.hide),
            *([repo.root / Path(cluster.key).expanduser()] if cluster and cluster.key else []),
            *(() if may_read_hidden else self.hidden_files()),
        ]
        found = {Path(os.path.realpath(path)) for path in paths if os.path.exists(path)}
        return sorted(path for path in found if found.isdisjoint(path.parents))


def _session_folders() -> list[Path]:
    """The folders with the sockets of the user's login session, such as those of keyrings."""
    own = os.environ.get("XDG_RUNTIME_DIR", "")
    # Some containers set it to a folder that holds everything else too.
    is_separate = own.startswith("/") and own.rstrip("/") != "/tmp" and not cache_root().is_relative_to(own)
    return [Path(f"/run/user/{os.getuid()}"), *([Path(own)] if is_separate else [])]


def _docker_sockets() -> list[Path]:
    """The socket that Docker's client uses, then the usual one."""
    host = os.environ.get("DOCKER_HOST", "")
    named = [host.removeprefix("unix://")] if host.startswith("unix://") else []
    return [Path(os.path.realpath(path)) for path in (*named, "/run/docker.sock")]


@cache
def _programs_of_the_session(path: str) -> list[str]:
    """Flags that bring back the folders on PATH that lie in a session's folder, such as fnm's Node."""
    flags: dict[Path, list[str]] = {}
    for folder in map(Path, path.split(os.pathsep)):
        if folder.is_dir() and (session := next(filter(folder.is_relative_to, _session_folders()), None)):
            links = (
                p for p in (*reversed(folder.parents), folder) if session in p.parents and p.is_symlink()
            )
            if link := next(links, None):
                flags[link] = ["--symlink", os.path.realpath(link), str(link)]
            elif folder != session:
                flags[folder] = _binds("--ro-bind", [folder])
    return [word for words in flags.values() for word in words]


@cache
def _linked_programs() -> list[Path]:
    """The targets of symlinks on PATH that lie in /tmp or /run, which the sandbox empties."""
    links = (link for folder in os.get_exec_path() for link in Path(folder).glob("*") if link.is_symlink())
    return [Path(target) for target in map(os.path.realpath, links) if target.startswith(("/tmp/", "/run/"))]


def _given_and_resolved(paths: Iterable[Path]) -> set[str]:
    @cache
    def real(path: str) -> str:
        """Like `realpath`, but resolves each shared parent folder only once."""
        parent, name = os.path.split(path)
        if name in ("", ".", ".."):
            return os.path.realpath(path)
        path = os.path.join(real(parent), name)
        return os.path.realpath(path) if os.path.islink(path) else path

    return {form for path in set(map(str, paths)) for form in (os.path.normpath(path), real(path))}


def _children_holding(folder: Path, paths: Iterable[str]) -> list[Path]:
    """Returns the direct children of `folder` that hold any of the paths. `folder` must be directly in /."""
    names = {path.split("/")[2] for path in paths if path.startswith(f"{folder}/")}
    return sorted(filter(os.path.exists, (folder / name for name in names)))


def _masks(paths: Iterable[Path]) -> list[str]:
    flags = (["--tmpfs", str(p)] if p.is_dir() else ["--ro-bind", str(_EMPTY_FILE), str(p)] for p in paths)
    return [word for flag in flags for word in flag]


def _binds(flag: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in paths for word in (flag, str(path), str(path))]
