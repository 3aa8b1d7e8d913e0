"""Anthropic's sandbox-runtime, which uses Seatbelt on macOS. On Linux it uses bubblewrap, for the tests.

Its settings are described at https://github.com/anthropic-experimental/sandbox-runtime#configuration.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from signoff._host.folders import remove
from signoff._host.sandboxes.base import Access, SandboxKind, View

TESTED_VERSION = "0.0.84"
_INSTALL = f"`npm install -g @anthropic-ai/sandbox-runtime@{TESTED_VERSION}`"
_SCRIPT = Path(__file__).with_suffix(".mjs")
_ITS_OWN_TEMPORARY = Path("/tmp/claude")
"""It makes this writable unasked. All jobs would share it."""


class SandboxRuntime(SandboxKind):
    name = "sandbox-runtime"
    leaves_open = (
        "agents have the network and every Unix socket, and can read whatever is not hidden; "
        "checks can reach this machine's own ports"
    )
    error_prefix = "sandbox-runtime: "
    ends_all_processes = False

    def problem(self) -> str | None:
        return _problem()

    def wrap(self, argv: Sequence[str], cwd: Path, access: Access, view: View) -> list[str]:
        temporary = access.temporary and self.short_temporary(access.temporary)
        variables = f"export TMPDIR={shlex.quote(str(temporary))}; " if temporary else ""
        request = {
            "library": str(_library()),
            "settings": _settings(access, view, [temporary] if temporary else []),
            "command": f"{variables}cd {shlex.quote(str(cwd))} && exec {shlex.join(argv)}",
            "path": os.pathsep.join([*filter(os.path.isabs, os.get_exec_path()), os.defpath]),
            "temporary": temporary and str(temporary),
        }
        return [_node(), str(_SCRIPT), json.dumps(request)]

    @contextmanager
    def enforcing(self, access: Access) -> Iterator[None]:
        """Remove what a check put beside the throwaway paths, where it could not be stopped."""
        before = {folder: set(folder.iterdir()) for folder in _partly_writable(access)}
        try:
            yield
        finally:
            for folder, entries in before.items():
                for path in set(folder.iterdir()) - entries:
                    remove(path)


def _partly_writable(access: Access) -> set[Path]:
    """The read-only folders that hold a throwaway path. A denial would cover that path too."""
    above = {folder for path in access.throwaway for folder in path.parents}
    return {folder for folder in above if any(map(folder.is_relative_to, access.read_only))}


def _settings(access: Access, view: View, temporary: list[Path]) -> dict[str, Any]:
    writable, opened = [*access.writable, *temporary], _partly_writable(access)
    inside = [path for folder in opened for path in folder.iterdir() if not path.is_symlink()]
    read_only = {*access.read_only, *inside} - opened - set(access.throwaway)
    # With no list of domains, it leaves the network alone.
    offline = {
        "allowedDomains": [],
        "allowLocalBinding": True,
        "allowUnixSockets": [os.path.realpath(path) for path in writable],
    }
    return {
        "filesystem": {
            "denyRead": _literally(view.hidden),
            "allowRead": _literally([*writable, *access.read_only, *view.programs, *view.sockets]),
            "allowWrite": _literally(writable),
            "denyWrite": _literally([*sorted(read_only), _ITS_OWN_TEMPORARY]),
        },
        # On Linux it can only allow all Unix sockets or none, and there a hidden one is out of reach.
        "network": {"allowAllUnixSockets": sys.platform == "linux", **({} if access.network else offline)},
        "allowPty": True,
        # Programs such as Go's and pip check TLS certificates through a service of macOS.
        "enableWeakerNetworkIsolation": access.network,
    }


def _literally(paths: Iterable[Path]) -> list[dict[str, object]]:
    return [{"path": os.path.realpath(path), "literal": True} for path in paths]


def _library() -> Path:
    return Path(shutil.which("srt") or "").resolve().with_name("index.js")


@cache
def _node() -> str:
    """Node itself. A version manager's shim would read the clone's settings, outside the sandbox."""
    return os.fsdecode(subprocess.check_output(["node", "-p", "process.execPath"], cwd="/")).strip()


@cache
def _problem() -> str | None:
    """Tries it for real, since an older version would ignore settings that it does not know."""
    if not (shutil.which("srt") and shutil.which("node")):
        return f"sandbox-runtime is not installed; {_INSTALL} installs it"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "own").mkdir()
        (folder / "secret").write_text("secret")
        command = ["/bin/sh", "-c", "echo ran > file; echo > ../escaped; /bin/cat ../secret"]
        access, view = Access([folder / "own"], network=False), View([folder / "secret"], set(), [], [], [])
        try:
            argv = SandboxRuntime().wrap(command, folder / "own", access, view)
        except subprocess.CalledProcessError:
            return "sandbox-runtime needs Node, which does not start"
        probe = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
        if (folder / "own/file").exists() and not (folder / "escaped").exists() and not probe.stdout:
            return None
    complaint = os.fsdecode(probe.stderr).strip().partition("\n")[0] or "it did not confine a trial"
    return f"sandbox-runtime does not work here ({complaint}); {_INSTALL} installs the tested version"
