"""What a desktop needs from the machine, and how its applications are confined."""

import os
import shutil
import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from signoff._core.commands import words_of
from signoff._core.model import Frozen
from signoff._host.sandbox import Sandbox
from signoff._host.sandboxes.base import Access
from signoff._host.variables import needed_paths

_PACKAGES = {"Xvfb": "xvfb", "openbox": "openbox", "xdotool": "xdotool"}
_DISPLAY_SCRIPT = Path(__file__).with_name("display_process.py")
_DROPPED_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "SESSION_MANAGER", "CI", "NO_COLOR")
_ANY_HOST = 0xFFFF
"""The Xauthority address family that matches any host (FamilyWild)."""


def desktop_problem() -> str | None:
    """Returns why a desktop cannot run on this machine, or None if it can."""
    if sys.platform != "linux":
        return "a desktop needs Linux"
    missing = " ".join(package for program, package in _PACKAGES.items() if not shutil.which(program))
    return f"a desktop needs packages that are missing: `sudo apt-get install {missing}`" if missing else None


class DesktopLaunch(Frozen):
    """Everything that is needed to start one desktop."""

    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    apps: tuple[str, ...]
    programs: dict[str, str]


def launch_for(
    apps: Sequence[str], sandbox: Sandbox, cwd: Path, access: Access, env: Mapping[str, str]
) -> DesktopLaunch:
    """`env` must name a fresh HOME and TMPDIR that no agent can reach. The X cookie is written to TMPDIR."""
    key = Path(env["TMPDIR"]) / "xauthority"
    fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16))
    key.write_bytes(struct.pack(">H", _ANY_HOST) + b"".join(struct.pack(">H", len(f)) + f for f in fields))
    own = {"XAUTHORITY": str(key), "XDG_RUNTIME_DIR": env["TMPDIR"], "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
    env = {name: value for name, value in env.items() if name not in _DROPPED_VARIABLES} | own
    programs = {name: os.path.abspath(shutil.which(name) or name) for name in _PACKAGES}
    # xkbcomp comes with Xvfb, which finds it without PATH.
    programs["xkbcomp"] = shutil.which("xkbcomp") or "/usr/bin/xkbcomp"
    argv = [sys.executable, "-I", "-S", str(_DISPLAY_SCRIPT)]
    needs = needed_paths(env, [*argv, *(word for app in apps for word in words_of(app))])
    argv = sandbox.wrap(argv, cwd, replace(access, temporary=key.parent), needs)
    return DesktopLaunch(argv=tuple(argv), cwd=str(cwd), env=env, apps=tuple(apps), programs=programs)
