"""What a process may access, and what each kind of sandbox must do to enforce that."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from signoff._core.config import SandboxName
from signoff._core.text import digest


@dataclass(frozen=True)
class Access:
    """What one sandboxed process may access."""

    writable: Sequence[Path]
    network: bool
    read_only: Sequence[Path] = ()
    """Paths that are read-only, even inside a writable or hidden folder."""
    throwaway: Sequence[Path] = ()
    """Empty folders and files that are writable even inside a `read_only` folder."""
    temporary: Path | None = None
    """The folder in TMPDIR. The sandbox gives one with a short name instead, as Unix sockets need."""
    may_read_hidden: bool = False
    """True for a hidden check, which may read the files of hidden checks."""
    accelerators: bool = False
    as_nobody: bool = False
    """Show the user as `nobody`, with the same rights. Servers such as PostgreSQL refuse to run as root."""


@dataclass(frozen=True)
class View:
    """What the process sees of the rest of the machine, all of which is read-only."""

    hidden: Sequence[Path]
    needed: set[str]
    """Paths that stay visible if they are in /tmp or /run."""
    project: Sequence[Path]
    """The user's checkout, git directory and home."""
    programs: Sequence[Path]
    """Folders on PATH that stay visible although they are inside a hidden folder."""
    sockets: Sequence[Path]
    """Hidden sockets that the user has granted."""
    login_folders: Iterable[Path] = ()
    """Folders in which a hidden file may be replaced while the process runs."""


class SandboxKind(ABC):
    name: SandboxName
    leaves_open: str
    """What it does not prevent, for receipts. `docs/security.md` has the details."""
    error_prefix: str
    """How its standard error starts if it could not start the command."""
    ends_all_processes: bool
    """Whether every process in it ends with the command."""
    has_own_shared_memory = False
    """Whether System V shared memory, which outlives a killed server, ends with the command too."""

    @abstractmethod
    def problem(self) -> str | None:
        """Why it cannot be used here, and what would help. None if it can."""

    @abstractmethod
    def wrap(self, argv: Sequence[str], cwd: Path, access: Access, view: View) -> list[str]:
        """Returns the command line that runs `argv` in the sandbox."""

    def short_temporary(self, temporary: Path) -> Path:
        """What TMPDIR is in the sandbox. The folder is empty at the start, and only this process's."""
        return Path(os.path.realpath("/tmp"), f"signoff-{digest(str(temporary))[:12]}")

    def can_show_root_as_nobody(self) -> bool:
        return False

    def enforcing(self, access: Access) -> AbstractContextManager[None]:
        """A context to hold while a check runs, for what the sandbox can only undo afterwards."""
        return nullcontext()


def accelerator_devices() -> list[Path]:
    return [path for name in ("nvidia*", "dri", "kfd", "dxg", "accel*") for path in Path("/dev").glob(name)]


def children_holding(folder: Path, paths: Iterable[str]) -> list[Path]:
    """Returns the direct children of `folder` that hold any of the paths. `folder` must be directly in /."""
    names = {path.split("/")[2] for path in paths if path.startswith(f"{folder}/")}
    return sorted(filter(os.path.exists, (folder / name for name in names)))
