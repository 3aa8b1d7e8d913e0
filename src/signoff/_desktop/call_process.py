"""The process that a desktop call runs as, under the runner and outside every sandbox.

It starts the desktop and then the agent, serves the agent's tool calls on a socket, and writes the log.
Unlike other calls, this one ends when signoff does, so that no display is left running unattended.
"""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

import psutil

from signoff._core.desktop import FOLDER
from signoff._desktop.display import DesktopError, Display
from signoff._desktop.log import Log
from signoff._desktop.messages import REQUEST_VARIABLE, DesktopReport, DesktopRequest, report_file
from signoff._desktop.tools import Tools
from signoff._desktop.turns import Turns
from signoff._host.folders import write_atomically

_LONGEST_REQUEST, _MAX_ACTIONS = 10_000_000, 5000


def _end_with_signoff(request: DesktopRequest, runner: int) -> NoReturn:
    """Wait until signoff or the runner is gone, and then end this call's processes."""
    with contextlib.suppress(psutil.Error):
        owner = psutil.Process(request.owner)
        while os.getppid() == runner and owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    with contextlib.suppress(OSError):
        (request.call / "stop").touch()
    # If the runner is still alive, it ends all these processes and records the call as stopped.
    while os.getppid() == runner:
        time.sleep(0.1)
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()
    os.killpg(0, signal.SIGKILL)
    os._exit(1)


class _DesktopCall:
    def __init__(self, request: DesktopRequest, display: Display, env: dict[str, str]) -> None:
        self._log = Log(request.call, request.secrets)
        self._display, self._tools = display, Tools(display, self._log)
        try:
            display.await_apps()
            display.settle()
        finally:
            self._tools.record("start", {"apps": request.setting.apps}, "")
        self._listener = socket.socket(socket.AF_UNIX)
        with contextlib.chdir(request.socket.parent):
            self._listener.bind(request.socket.name)
        self._listener.listen()
        self._turns = Turns(Path(request.setting.cwd), display.processes) if request.take_turns else None
        self.agent = subprocess.Popen(request.agent, env=env)

    def _agents_processes(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if self.agent.returncode is None:
                top = psutil.Process(self.agent.pid)
                return [top, *top.children(recursive=True)]
        return []

    def _turn(self) -> contextlib.AbstractContextManager[None]:
        return self._turns.apps_turn(self._agents_processes) if self._turns else contextlib.nullcontext()

    def _stall(self) -> str:
        endless = self._log.length > _MAX_ACTIONS
        return self._tools.stall or (f"it used the desktop tools {_MAX_ACTIONS:,} times" if endless else "")

    def serve(self) -> DesktopReport:
        while self.agent.poll() is None and not self._stall():
            if select.select([self._listener], [], [], 0.1)[0]:
                with (
                    contextlib.suppress(OSError, ValueError, RecursionError),
                    self._listener.accept()[0] as caller,
                ):
                    self._answer(caller)
        if not (stall := self._stall()):
            # An application may still be saving.
            with self._turn(), contextlib.suppress(DesktopError):
                self._display.settle()
                self._tools.record("end", {}, "")
        foreign = tuple(sorted(self._turns.foreign)) if self._turns else ()
        return DesktopReport(log=self._log.hash.hexdigest(), problem=stall, foreign=foreign)

    def _answer(self, caller: socket.socket) -> None:
        caller.settimeout(10)
        with caller.makefile("rb") as stream:
            match json.loads(stream.readline(_LONGEST_REQUEST)):
                case [str(tool), dict(arguments)]:
                    with self._turn():
                        answer = self._tools.use(tool, arguments)
                    caller.sendall(json.dumps(answer).encode() + b"\n")


def main() -> None:
    request, env = DesktopRequest.model_validate_json(os.environ.pop(REQUEST_VARIABLE)), dict(os.environ)
    threading.Thread(target=_end_with_signoff, args=(request, os.getppid()), daemon=True).start()
    (request.call / FOLDER).mkdir()
    try:
        with contextlib.closing(Display(request.setting)) as display:
            call_process = _DesktopCall(request, display, env)
            report = call_process.serve()
        code = call_process.agent.returncode
    except DesktopError as error:
        report, code = DesktopReport(problem=str(error)), 1
    write_atomically(report_file(request.call), report.model_dump_json().encode())
    if code is None:
        write_atomically(request.call / "stop", report.problem.encode())
        signal.pause()
    sys.exit(code)
