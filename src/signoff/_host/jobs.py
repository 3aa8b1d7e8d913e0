"""Starts a process under the runner (runner.py), and finds it again from this run or a later one."""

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
from signoff._host.folders import make_empty_folder

_RUNNER = Path(__file__).with_name("runner.py")


def shell() -> str:
    return "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"


@dataclass(frozen=True)
class JobSpec:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    seconds: float
    secrets: str
    """A regular expression for the text to mask in the output."""
    contained: bool
    """True if the process is a sandbox that ends all its children when it ends."""
    detached: bool = False
    """True if the process keeps running when signoff dies. Its stderr then goes to a separate file."""
    idle_seconds: float | None = None
    """The process is ended after this long with no output and almost no CPU use."""
    start_seconds: float | None = None
    """The process is ended if it prints nothing in this long after its start."""
    final: str | None = None
    """A pattern in the output that marks the end of the work. The process is ended a few seconds later."""
    cancel_file: str | None = None
    """If set, this file is created a moment before the process is ended, so that it can stop itself."""
    logins: Sequence[tuple[str, str, Sequence[str]]] = ()
    """The arguments of each `LoginCopy` that the runner makes, keeps up to date and removes."""


@dataclass(frozen=True)
class JobEnding:
    why: Literal["exit", "final", "deadline", "idle", "silent", "stopped", "unstartable"]
    exit: int
    seconds: float
    detail: str = ""
    peak: int = 0
    """Peak resident memory, in bytes. It misses a `contained` process that ends before it is sampled."""


class _Forker:
    """Manages the process that forks a runner per job. It starts with the first job and ends with signoff."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._link: tuple[socket.socket, subprocess.Popen[bytes]] | None = None
        self._liveness_pipe: tuple[int, ...] = ()
        """A pipe that is never written to. End-of-file on it tells the runners that this process is gone."""
        atexit.register(self._end)
        os.register_at_fork(after_in_child=self._reset_after_fork)

    def fork(self, descriptors: Sequence[int]) -> None:
        with self._lock:
            self._liveness_pipe = self._liveness_pipe or os.pipe()
            for _ in range(2):
                self._link = self._link or self._start()
                with contextlib.suppress(ConnectionError):
                    socket.send_fds(self._link[0], [b"."], [*descriptors, self._liveness_pipe[0]])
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

    def _reset_after_fork(self) -> None:
        """Called after a fork: the child drops the parent's forking process, and later starts its own."""
        if self._link:
            self._link[0].close()
            self._link[1].poll()
        for descriptor in self._liveness_pipe:
            os.close(descriptor)
        self._lock, self._link, self._liveness_pipe = threading.Lock(), None, ()


_FORKER = _Forker()


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._done: BinaryIO | None = None
        """A pipe that closes when the runner ends, if this object started it."""

    def start(self, spec: JobSpec, stdin: str | None = None) -> None:
        self.stop()
        make_empty_folder(self.folder)
        if stdin is not None:
            (self.folder / "stdin").write_text(stdin, encoding="utf-8", errors="replace")
        # The runner inherits the lock, so there is no moment at which it is alive but the lock is free.
        lock = locks.acquire(self.folder / "lock", patience=10)
        assert lock is not None
        extra = {"folder": str(self.folder), "import_path": sys.path}
        (spec_read, spec_write), (done_read, done_write) = os.pipe(), os.pipe()
        self._done = open(done_read, "rb")  # noqa: SIM115
        with open(spec_write, "wb") as pipe:  # A pipe and not a file, since the variables hold API keys.
            try:
                _FORKER.fork([lock, spec_read, done_write])
            finally:
                for descriptor in (lock, spec_read, done_write):
                    os.close(descriptor)
            pipe.write(json.dumps(vars(spec) | extra).encode())

    @property
    def alive(self) -> bool:
        return locks.is_held(self.folder / "lock")

    @property
    def began(self) -> bool:
        """Whether the runner got as far as starting the program."""
        return (self.folder / "stdout").exists()

    def wait(self, on_poll: Callable[[], None] = lambda: None) -> JobEnding | None:
        """Wait for the job. Returns how it ended, or None if its runner died first."""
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
            return JobEnding(**json.loads((self.folder / "result").read_text()))
        except (OSError, ValueError):
            self._end_orphan()
            return None

    def ask_to_stop(self, reason: str = "") -> None:
        if self.alive:
            (self.folder / "stop").write_text(reason, encoding="utf-8")

    def stop(self, reason: str = "") -> JobEnding | None:
        self.ask_to_stop(reason)
        return self.wait()

    def output(self, stream: str = "stdout") -> str:
        path = self.folder / stream
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""

    def _end_orphan(self) -> None:
        """Kill the program of a runner that died, unless another process has reused its process id."""
        if not (self.folder / "child").exists():
            return
        import psutil

        with contextlib.suppress(psutil.Error, OSError, ValueError):
            child = json.loads((self.folder / "child").read_text())
            if abs(psutil.Process(child["pid"]).create_time() - child["started"]) < 3:
                os.killpg(child["pid"], signal.SIGKILL)
