"""Starting a process under the runner, and finding it again, from this run or a later one."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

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


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, spec: Spec, stdin: str | None = None) -> None:
        self.stop()
        fresh(self.folder)
        if stdin is not None:
            (self.folder / "stdin").write_text(stdin, encoding="utf-8", errors="replace")
        # The runner inherits the lock, so there is no moment at which it is alive and looks dead.
        lock = locks.acquire(self.folder / "lock", patience=10)
        assert lock is not None
        facts = {"folder": str(self.folder), "lock": lock, "parent": os.getpid(), "import_path": sys.path}
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(_RUNNER)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock],
                start_new_session=True,
                cwd="/",
            )
        finally:
            os.close(lock)
        assert self._process.stdin
        with self._process.stdin as pipe:  # not a file, since the variables hold keys
            pipe.write(json.dumps(asdict(spec) | facts).encode())

    @property
    def alive(self) -> bool:
        return locks.is_held(self.folder / "lock")

    @property
    def began(self) -> bool:
        """Whether the runner got as far as starting the program."""
        return (self.folder / "stdout").exists()

    def wait(self, each_beat: Callable[[], None] = lambda: None) -> Ending | None:
        """How the job ended, or None if its runner died first."""
        while self.alive:
            each_beat()
            if self._process and self._process.stdout:
                select.select([self._process.stdout], [], [], 0.1)
            else:
                time.sleep(0.05)
        if self._process and self._process.stdout:
            self._process.stdout.close()
            self._process.wait()
            self._process = None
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
