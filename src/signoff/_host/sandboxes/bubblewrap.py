"""bubblewrap, which gives a process its own mounts, network and process list. It needs user namespaces."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from signoff._host.sandboxes.base import Access, SandboxKind, View, accelerator_devices, children_holding

_EMPTY_FILE = Path(__file__).with_name("empty")
"""Takes the place of a hidden file. /dev/null would not do: there it cannot be opened, which stops Yarn."""
_TO_MAP_ROOT = ["--cap-add", "CAP_SETFCAP"]
_AS_NOBODY = "--unshare-user --uid 65534 --gid 65534 --cap-drop ALL --dev-bind / / --".split()
"""For a second bubblewrap inside the first. In a container, one with its own users cannot mount /proc."""
_BASE_FLAGS = """
    --ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc --die-with-parent --new-session
    --cap-drop ALL
""".split()
_APPARMOR_REMEDY = (
    "AppArmor forbids it user namespaces, as Ubuntu does since 23.10. To allow them for bubblewrap alone: "
    "`sudo apt install apparmor-profiles && sudo apparmor_parser -r "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict`, and copy that file to /etc/apparmor.d"
)
"""See https://ubuntu.com/blog/ubuntu-23-10-restricted-unprivileged-user-namespaces."""
_SETTINGS_THAT_FORBID = {
    ("kernel/apparmor_restrict_unprivileged_userns", "1"): _APPARMOR_REMEDY,
    ("kernel/unprivileged_userns_clone", "0"): "kernel.unprivileged_userns_clone = 0 forbids user namespaces",
    ("user/max_user_namespaces", "0"): "user.max_user_namespaces = 0 forbids user namespaces",
}
_USUAL_CAUSES = (
    "This system forbids user namespaces. Most containers do; on Ubuntu, AppArmor does unless the profile "
    "bwrap-userns-restrict from the package apparmor-profiles is loaded"
)


class Bubblewrap(SandboxKind):
    name = "bubblewrap"
    leaves_open = "agents have the network, and can read whatever is not hidden"
    error_prefix = "bwrap: "
    ends_all_processes = has_own_shared_memory = True

    def problem(self) -> str | None:
        return bubblewrap_problem()

    def short_temporary(self, temporary: Path) -> Path:
        return Path("/tmp/signoff-tmp")

    def can_show_root_as_nobody(self) -> bool:
        return _can_nest()

    def wrap(self, argv: Sequence[str], cwd: Path, access: Access, view: View) -> list[str]:
        flags = [*_BASE_FLAGS, *(() if access.network else ("--unshare-net",))]
        if access.as_nobody:
            flags, argv = flags + _TO_MAP_ROOT, [_bwrap(), *_AS_NOBODY, *argv]
        flags += _binds("--dev-bind", accelerator_devices() if access.accelerators else [])
        needed = {*view.needed, _bwrap(), os.path.realpath(_bwrap())}
        for emptied in map(Path, ("/tmp",) if access.network else ("/tmp", "/run")):
            flags += ["--tmpfs", str(emptied), *_binds("--ro-bind", children_holding(emptied, needed))]
        flags += _rebuilt(view.login_folders, view.hidden)
        flags += _masks(view.hidden) + _bring_back(view.programs, view.hidden)
        flags += _binds("--bind-try", view.sockets)
        flags += _binds("--bind", access.writable) + _binds("--ro-bind", access.read_only)
        granted = [*access.writable, *access.read_only]
        flags += _masks(
            path
            for path in view.hidden
            if any(g in path.parents for g in granted) and not any(g.is_relative_to(path) for g in granted)
        )
        for path in access.throwaway:
            flags += _binds("--bind", [path]) if path.is_file() else ["--tmpfs", str(path)]
        if access.temporary:
            short = str(self.short_temporary(access.temporary))
            flags += ["--bind", str(access.temporary), short, "--setenv", "TMPDIR", short]
        return [_bwrap(), *flags, "--chdir", str(cwd), "--", *argv]


@cache
def bubblewrap_problem() -> str | None:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    probe = subprocess.run(
        ["bwrap", *_BASE_FLAGS, "--unshare-net", "/bin/sh", "-c", ":"], capture_output=True
    )
    if not probe.returncode:
        return None
    causes = (
        cause
        for (name, value), cause in _SETTINGS_THAT_FORBID.items()
        if (setting := Path("/proc/sys", name)).exists() and setting.read_text().strip() == value
    )
    complaint = os.fsdecode(probe.stderr).strip().partition("\n")[0]
    return f"bubblewrap is installed but cannot start ({complaint}). {next(causes, _USUAL_CAUSES)}"


def _bwrap() -> str:
    return shutil.which("bwrap") or "bwrap"


@cache
def _can_nest() -> bool:
    probe = [_bwrap(), *_BASE_FLAGS, *_TO_MAP_ROOT, _bwrap(), *_AS_NOBODY, "/bin/sh", "-c", ":"]
    return not subprocess.run(probe, capture_output=True).returncode


def _bring_back(folders: Iterable[Path], hidden: Sequence[Path]) -> list[str]:
    """Flags that show these folders inside hidden ones. Where a link leads to one, only that is made."""
    flags: dict[Path, list[str]] = {}
    for folder in folders:
        on_the_way = (p for p in (*reversed(folder.parents), folder) if not set(p.parents).isdisjoint(hidden))
        if link := next(filter(Path.is_symlink, on_the_way), None):
            flags[link] = ["--symlink", os.path.realpath(link), str(link)]
        else:
            flags[folder] = _binds("--ro-bind", [folder])
    return [word for words in flags.values() for word in words]


def _rebuilt(folders: Iterable[Path], hidden: Sequence[Path]) -> list[str]:
    """Flags that show each folder as it is now. A file's mask would be lost if the file were replaced."""
    flags = []
    for folder in sorted({path.parent for path in hidden}.intersection(folders)):
        flags += ["--tmpfs", str(folder)]
        for path in sorted(set(folder.iterdir()).difference(hidden)):
            link = ["--symlink", os.readlink(path), str(path)] if path.is_symlink() else None
            flags += link or _binds("--ro-bind-try", [path])
    return flags


def _masks(paths: Iterable[Path]) -> list[str]:
    flags = (["--tmpfs", str(p)] if p.is_dir() else ["--ro-bind", str(_EMPTY_FILE), str(p)] for p in paths)
    return [word for flag in flags for word in flag]


def _binds(flag: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in paths for word in (flag, str(path), str(path))]
