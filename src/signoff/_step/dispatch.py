"""The dispatch loop. It runs jobs side by side in threads, which share one monitor and one reason to stop."""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import NamedTuple, Self

from signoff._core.errors import Halt
from signoff._journal.monitor import RunMonitor
from signoff._step.context import RunContext

MAX_JOBS = 256


class Job(NamedTuple):
    name: str
    work: Callable[[], object]


def dispatch(
    run: RunContext, choose: Callable[[frozenset[str]], Job | None], *, queue_makes_room: bool = False
) -> None:
    """Run the jobs that `choose` returns, `run.jobs` at a time, until it has none and none is running.

    `choose` gets the names of the running jobs. With `queue_makes_room`, jobs that wait in the merge queue
    do not count towards `run.jobs`, up to that number.
    """
    with _JobPool(run.monitor, run.jobs, run.queue.wakeup) as pool:
        while True:
            queued = min(len(run.queue), run.jobs) if queue_makes_room else 0
            has_room = len(pool.busy) - queued < run.jobs
            if has_room and (job := choose(pool.busy)):
                pool.start(*job)
            elif pool.busy:
                pool.wait()
            else:
                return
            run.periodic_report.report_if_due()


class _JobPool:
    """A pool of job threads. Leaving its `with` block waits for every job.

    With a size of 1, `start` runs the job in the calling thread. A job that reaches a limit lets the others
    finish. Any other halt or error interrupts them all. Either way it is raised again in the run's thread.
    """

    def __init__(self, monitor: RunMonitor, size: int, wakeup: threading.Event) -> None:
        self._monitor, self.size = monitor, size
        self._jobs: dict[str, threading.Thread] = {}
        self._ended: list[str] = []
        self._failures: list[BaseException] = []
        self._wakeup = wakeup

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
            self._wakeup.set()

    def _fail(self, failure: BaseException) -> None:
        self._failures.append(failure)
        if not _lets_others_finish(failure):
            self._monitor.interrupt(failure if isinstance(failure, Halt) else Halt("error", str(failure)))

    def wait(self) -> None:
        """Return once a job has ended or joined the merge queue, or after two seconds."""
        for _ in range(20):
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
