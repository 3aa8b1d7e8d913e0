"""Starting a process under the runner, and finding it again, from this run or a later one."""

import atexit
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
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from signoff._core.errors import SignoffError
from signoff._host import locks
from signoff._host.folders import fresh

_RUNNER = Path(__file__).with_name("runner.py")


@dataclass(frozen=True)
class Spec:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    seconds: float
    secrets: str
    contained: bool
    """The process has a PID namespace of its own, so its end is the end of all its children."""
    detached: bool = False
    """It goes on if signoff dies, and its stderr is kept apart."""
    idle_seconds: float | None = None
    start_seconds: float | None = None
    final: str | None = None
    """A pattern in the output after which the process has nothing more to do."""


@dataclass(frozen=True)
class Ending:
    why: Literal["exit", "final", "deadline", "idle", "silent", "stopped", "unstartable"]
    exit: int
    seconds: float
    detail: str = ""
    peak: int = 0
    """Resident memory, in bytes. It misses a `contained` process that ends before it is sampled."""


class _Forker:
    """The runner that forks the others. It starts with the first job, and ends with this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._link: tuple[socket.socket, subprocess.Popen[bytes]] | None = None
        self._lifeline: tuple[int, ...] = ()
        """A pipe that nothing is written to. Its end tells the runners that this process is gone."""
        atexit.register(self._end)
        os.register_at_fork(after_in_child=self._disown)

    def fork(self, descriptors: Sequence[int]) -> None:
        with self._lock:
            self._lifeline = self._lifeline or os.pipe()
            for _ in range(2):
                self._link = self._link or self._start()
                with contextlib.suppress(ConnectionError):
                    socket.send_fds(self._link[0], [b"."], [*descriptors, self._lifeline[0]])
                    if self._link[0].recv(1):
                        return
                self._end()
        raise SignoffError(f"cannot start a process: {sys.executable} ended at once")

    def _start(self) -> tuple[socket.socket, subprocess.Popen[bytes]]:
        ours, theirs = socket.socketpair()
        with theirs:
            return ours, subprocess.Popen(
                [sys.executable, "-I", "-S", str(_RUNNER)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                cwd="/",
            )

    def _end(self) -> None:
        if self._link:
            (requests, process), self._link = self._link, None
            requests.close()
            process.wait()

    def _disown(self) -> None:
        """In a fork of this process, which starts a runner of its own."""
        if self._link:
            self._link[0].close()
            self._link[1].poll()
        for descriptor in self._lifeline:
            os.close(descriptor)
        self._lock, self._link, self._lifeline = threading.Lock(), None, ()


_FORKER = _Forker()


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._done: BinaryIO | None = None
        """A pipe that closes when the runner ends, if this object started it."""

    def start(self, spec: Spec, stdin: str | None = None) -> None:
        self.stop()
        fresh(self.folder)
        if stdin is not None:
            (self.folder / "stdin").write_text(stdin, encoding="utf-8", errors="replace")
        # The runner inherits the lock, so there is no moment at which it is alive and looks dead.
        lock = locks.acquire(self.folder / "lock", patience=10)
        assert lock is not None
        facts = {"folder": str(self.folder), "import_path": sys.path}
        (their_orders, orders), (done, their_done) = os.pipe(), os.pipe()
        self._done = open(done, "rb")  # noqa: SIM115
        with open(orders, "wb") as pipe:  # not a file, since the variables hold keys
            try:
                _FORKER.fork([lock, their_orders, their_done])
            finally:
                for descriptor in (lock, their_orders, their_done):
                    os.close(descriptor)
            pipe.write(json.dumps(vars(spec) | facts).encode())

    @property
    def alive(self) -> bool:
        return locks.is_held(self.folder / "lock")

    @property
    def began(self) -> bool:
        """Whether the runner got as far as starting the program."""
        return (self.folder / "stdout").exists()

    def wait(self, on_poll: Callable[[], None] = lambda: None) -> Ending | None:
        """How the job ended, or None if its runner died first."""
        while self.alive:
            on_poll()
            if self._done:
                select.select([self._done], [], [], 0.1)
            else:
                time.sleep(0.05)
        if self._done:
            self._done.close()
            self._done = None
        try:
            return Ending(**json.loads((self.folder / "result").read_text()))
        except (OSError, ValueError):
            self._end_orphan()
            return None

    def ask_to_stop(self, reason: str = "") -> None:
        if self.alive:
            (self.folder / "stop").write_text(reason, encoding="utf-8")

    def stop(self, reason: str = "") -> Ending | None:
        self.ask_to_stop(reason)
        return self.wait()

    def output(self, stream: str = "stdout") -> str:
        path = self.folder / stream
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def _end_orphan(self) -> None:
        """End the program of a runner that was killed, if that process id still is that program."""
        if not (self.folder / "child").exists():
            return
        import psutil

        with contextlib.suppress(psutil.Error, OSError, ValueError):
            child = json.loads((self.folder / "child").read_text())
            if abs(psutil.Process(child["pid"]).create_time() - child["started"]) < 3:
                os.killpg(child["pid"], signal.SIGKILL)
