"""Runs several jobs at once, each in a thread. They share one monitor and one reason to stop."""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import Self

from signoff._core.errors import Halt
from signoff._journal.monitor import RunMonitor

MAX_JOBS = 256


class JobPool:
    """A pool of job threads. Leaving its `with` block waits for every job.

    With a size of 1, `start` runs the job in the calling thread. A job that reaches a limit lets the others
    finish. Any other halt or error interrupts them all. Either way it is raised again in the run's thread.
    """

    def __init__(self, monitor: RunMonitor, size: int) -> None:
        self._monitor, self.size = monitor, size
        self._jobs: dict[str, threading.Thread] = {}
        self._ended: list[str] = []
        self._failures: list[BaseException] = []
        self._wakeup = threading.Event()

    @property
    def busy(self) -> frozenset[str]:
        """The names of the jobs that `wait` has not yet seen end."""
        return frozenset(self._jobs)

    def start(self, name: str, job: Callable[[], object]) -> None:
        if self.size == 1:
            job()
            return
        self._jobs[name] = threading.Thread(target=self._run_job, args=(name, job), name=name)
        self._jobs[name].start()

    def _run_job(self, name: str, job: Callable[[], object]) -> None:
        try:
            with self._monitor.job():
                job()
        except BaseException as failure:
            self._fail(failure)
        finally:
            self._ended.append(name)
            self.wake()

    def _fail(self, failure: BaseException) -> None:
        self._failures.append(failure)
        if not _lets_others_finish(failure):
            self._monitor.interrupt(failure if isinstance(failure, Halt) else Halt("error", str(failure)))

    def wake(self) -> None:
        """End a `wait` early. Any thread may call this."""
        self._wakeup.set()

    def wait(self, seconds: float = 1.0) -> None:
        """Return once a job has ended, or after so many seconds."""
        for _ in range(round(seconds * 10)):
            self._monitor.poll()
            if self._wakeup.wait(0.1):
                break
        self._wakeup.clear()
        self._collect()
        if self._failures:
            raise self._failures[0]

    def _collect(self) -> None:
        while self._ended:
            self._jobs.pop(self._ended.pop()).join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: TracebackType | None) -> None:
        if failure:
            self._fail(failure)
        while self._jobs:
            self._wakeup.wait(0.1)
            self._wakeup.clear()
            self._collect()
            try:
                self._monitor.poll()
            except BaseException as halt:
                self._fail(halt)
        if self._failures:
            raise min(self._failures, key=_lets_others_finish)


def _lets_others_finish(failure: BaseException) -> bool:
    return isinstance(failure, Halt) and failure.stop == "limit"
