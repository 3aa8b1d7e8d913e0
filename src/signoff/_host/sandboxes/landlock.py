"""Landlock, which needs no namespaces and no privileges. `landlock_process` enforces what is decided here."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from signoff._host.sandboxes.base import Access, SandboxKind, View, accelerator_devices, children_holding

_DEVICES = [Path("/dev", name) for name in "null zero full random urandom tty ptmx pts".split()]
_SHARED_FOLDERS = (Path("/tmp"), Path("/dev/shm"))
_START = (
    f"import sys; sys.path.append({str(Path(__file__).parents[3])!a}); "
    "from signoff._host.sandboxes.landlock_process.start import main; main()"
)


class Landlock(SandboxKind):
    name = "landlock"
    leaves_open = (
        "agents have the network, and can read whatever is not hidden; hidden files' names and sizes show; "
        "ports are shared; a check that races the supervisor can reach the network and change the installed "
        "dependencies"
    )
    error_prefix = "landlock: "
    ends_all_processes = True

    def problem(self) -> str | None:
        return _problem()

    def wrap(self, argv: Sequence[str], cwd: Path, access: Access, view: View) -> list[str]:
        from signoff._host.sandboxes.landlock_process import kernel
        from signoff._host.sandboxes.landlock_process.files import DEVICE, HIDE, READ, SHARE, WRITE

        temporary = [self.short_temporary(access.temporary)] if access.temporary else []
        emptied = [*_SHARED_FOLDERS, *([] if access.network else [Path("/run")])]
        # Landlock can only grant a folder as a whole, so none is granted that holds something to protect.
        protected = [*view.hidden, *_resolved(view.project)]
        shared = [f for f in _SHARED_FOLDERS if not any(path.is_relative_to(f) for path in protected)]
        needed = [child for folder in emptied for child in children_holding(folder, view.needed)]
        in_order: list[tuple[str, Iterable[Path]]] = [
            (READ, [Path("/")]),
            (HIDE, [Path("/dev"), *emptied]),
            (SHARE, shared),
            (DEVICE, [*_DEVICES, *(accelerator_devices() if access.accelerators else [])]),
            (READ, [path for path in needed if not path.is_symlink()]),
            (HIDE, view.hidden),
            (READ, [*view.programs, *view.sockets]),
            (WRITE, access.writable),
            (READ, access.read_only),
            (WRITE, [*access.throwaway, *temporary]),
        ]
        modes = {path: mode for mode, paths in in_order for path in _resolved(paths)}
        pairs = [(mode, str(path)) for path, mode in modes.items()]
        pairs += [
            ("cwd", str(cwd)),
            ("network", "yes" if access.network else "no"),
            ("abi", str(kernel.abi())),
        ]
        pairs += [("temporary", str(path)) for path in temporary]
        return [sys.executable, "-I", "-S", "-c", _START, *(w for pair in pairs for w in pair), "--", *argv]


def _resolved(paths: Iterable[Path]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]


@cache
def _problem() -> str | None:
    if sys.platform != "linux":
        return "Landlock needs Linux"
    from signoff._host.sandboxes.landlock_process import kernel, seccomp

    if platform.machine() not in seccomp.MACHINES:
        return f"signoff has no Landlock sandbox for {platform.machine()}"
    try:
        if kernel.abi() < kernel.MINIMUM_ABI:
            return "Landlock needs Linux 5.19 or newer"
    except OSError as error:
        return f"Landlock is missing, turned off or forbidden here ({error.strerror})"
    # The redirection makes the supervisor read the shell's memory, which a system may forbid.
    command = ["/bin/sh", "-c", ": > /dev/null"]
    argv = Landlock().wrap(command, Path("/"), Access([], network=False), View([], set(), [], [], []))
    probe = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
    complaint = os.fsdecode(probe.stderr).strip().rpartition("\n")[2]
    return f"Landlock's supervisor cannot work here ({complaint})" if probe.returncode else None
