"""Controls a running display from outside its sandbox: its screen, its windows and its processes."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from PIL import Image, ImageGrab

from signoff._core.desktop import APP_DID_NOT_START
from signoff._core.errors import SignoffError
from signoff._core.text import one_line
from signoff._desktop.launch import DesktopLaunch
from signoff._desktop.tool_schemas import HEIGHT, WIDTH
from signoff._host.folders import read_regular

_FIRST_WINDOW_SECONDS, _OTHER_WINDOWS_SECONDS = 90, 5
_QUIET_SECONDS, _SETTLE_SECONDS = 0.25, 2.5


class DesktopError(SignoffError):
    """The desktop could not do what was asked."""


class Window(NamedTuple):
    title: str
    x: int
    y: int
    width: int
    height: int
    focused: bool


class Display:
    """A running display. It ends with the thread that created it.

    It sets XAUTHORITY for the whole process, so a process can have only one.
    """

    def __init__(self, setting: DesktopLaunch) -> None:
        self._launch = setting
        self._process = subprocess.Popen(
            setting.argv,
            cwd=setting.cwd,
            env=setting.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        programs = {name.lower(): path for name, path in setting.programs.items()}
        plan = programs | {"apps": setting.apps, "size": f"{WIDTH}x{HEIGHT}"}
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(plan).encode() + b"\n")
        self.name = self._process.stdout.readline().decode(errors="replace").strip()
        if not self.name.startswith(":"):
            self.close()
            raise self._failure(f"the display did not start: {self.name}")
        os.set_blocking(self._process.stdout.fileno(), False)
        os.environ["XAUTHORITY"] = setting.env["XAUTHORITY"]

    def close(self) -> None:
        if self._process.returncode is None:
            for process in self.processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def processes(self) -> list[psutil.Process]:
        try:
            return psutil.Process(self._process.pid).children(recursive=True)
        except psutil.Error:
            return []

    def _failure(self, what: str) -> DesktopError:
        printed = read_regular(Path(self._launch.env["XDG_RUNTIME_DIR"]) / "output", 1 << 20) or b""
        output = one_line(printed[-400:].decode(errors="replace"), 400)
        return DesktopError(f"{what}; its output: {output}" if output else what)

    def await_apps(self) -> None:
        """Wait for the applications' windows. Raises if an application fails first, or if none opens one."""
        assert self._process.stdout
        apps, deadline = self._launch.apps, time.monotonic() + _FIRST_WINDOW_SECONDS
        ended = ""
        while (shown := len(self.windows())) < len(apps) and time.monotonic() < deadline:
            for number, code in map(bytes.split, (self._process.stdout.read(4096) or b"").splitlines()):
                ended = f"`{one_line(apps[int(number)])}` ended with code {int(code)}"
                if int(code):
                    raise self._failure(f"{APP_DID_NOT_START}: {ended}")
            # A launcher may exit with code 0 and leave the application running.
            if ended and not shown and not any(map(self._is_an_app, self.processes())):
                raise self._failure(f"{APP_DID_NOT_START}: {ended}")
            if shown:
                deadline = min(deadline, time.monotonic() + _OTHER_WINDOWS_SECONDS)
            time.sleep(0.2)
        if apps and not shown:
            raise self._failure(f"no application opened a window in {_FIRST_WINDOW_SECONDS} s")

    def _is_an_app(self, process: psutil.Process) -> bool:
        try:
            is_display_script = process.cmdline()[-1:] in ([], [self._launch.argv[-1]])
            return not is_display_script and process.name() not in self._launch.programs
        except psutil.Error:
            return False

    def run(self, program: str, *args: str | int, text: str = "", check: bool = True) -> str:
        env = {"DISPLAY": self.name, "XAUTHORITY": os.environ["XAUTHORITY"], "LC_ALL": "C.UTF-8"}
        argv = [self._launch.programs[program], *map(str, args)]
        try:
            done = subprocess.run(
                argv, input=text.encode(errors="replace"), env=env, cwd="/", capture_output=True, timeout=120
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DesktopError(f"{program} failed: {error}") from error
        if check and done.returncode:
            raise DesktopError(f"{program} failed: {one_line(done.stderr.decode(errors='replace'))}")
        return done.stdout.decode(errors="replace")

    def grab(self) -> Image.Image:
        try:
            return ImageGrab.grab(xdisplay=self.name)
        except OSError as error:
            raise DesktopError(f"the display is gone: {error}") from error

    def windows(self) -> list[Window]:
        ids = self.run("xdotool", "search", "--onlyvisible", "--name", ".", check=False).split()[:50]
        focused = self.run("xdotool", "getactivewindow", check=False).strip() if ids else ""
        found = []
        for id in ids:
            geometry = self.run(
                "xdotool", "getwindowgeometry", "--shell", id, "getwindowname", id, check=False
            )
            # A window may have closed meanwhile.
            if len(rows := geometry.split("\n", 6)) == 7:
                x, y, width, height = (int(row.partition("=")[2]) for row in rows[1:5])
                found.append(Window(one_line(rows[6]), x, y, width, height, id == focused))
        return found

    def settle(self) -> Image.Image:
        """Returns the screen once it is still and the applications are idle, or after a time limit."""
        processes, frame = self.processes(), self.grab()
        started = still_since = time.monotonic()
        while (now := time.monotonic()) - still_since < _QUIET_SECONDS and now - started < _SETTLE_SECONDS:
            time.sleep(0.08)
            busy, before, frame = any(map(_is_working, processes)), frame, self.grab()
            if busy or frame != before:
                still_since = time.monotonic()
        return frame


def _is_working(process: psutil.Process) -> bool:
    try:
        return process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
    except psutil.Error:
        return False
