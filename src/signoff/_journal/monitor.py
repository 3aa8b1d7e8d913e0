"""A run's progress and cancellation.

Every wait polls the monitor, so a run always shows progress and always notices `signoff stop`.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from signoff._core.errors import Halt
from signoff._core.records import Event, JobProgress, Progress
from signoff._core.text import one_line
from signoff._journal import Journal

Listener = Callable[[Event | Progress], None]

_PUBLISH_INTERVAL_SECONDS = 1.0


class RunMonitor:
    """Each thread has its own task, stage and activity. Listeners are called only in the run's thread."""

    def __init__(self, journal: Journal, listeners: Sequence[Listener] = ()) -> None:
        self._journal, self._listeners = journal, listeners
        self._last_event_seq = journal.last_seq()
        self._published_at = time.monotonic()
        self._main_thread = threading.get_ident()
        self._jobs = {self._main_thread: JobProgress()}
        self.run: int | None = None
        self._halt: Halt | None = None

    def interrupt(self, halt: Halt | None = None) -> None:
        """Make every thread raise Halt at its next `poll`. Safe to call in a signal handler."""
        self._halt = self._halt or halt or Halt("stopped", "at the user's request")

    @contextmanager
    def job(self) -> Iterator[None]:
        """Track the calling thread as a separate job for the duration of the block."""
        self._jobs[threading.get_ident()] = JobProgress()
        try:
            yield
        finally:
            self.publish()
            del self._jobs[threading.get_ident()]

    def task(self, id: str | None) -> None:
        if id != self._jobs[threading.get_ident()].task:
            self.publish()
            self._jobs[threading.get_ident()] = JobProgress(task=id)

    def stage(self, stage: str) -> None:
        self._update_job(stage=stage, activity="")
        self.poll()

    def activity(self, text: str) -> None:
        self._update_job(activity=one_line(text, 120))

    def _update_job(self, **changes: str) -> None:
        self._jobs[threading.get_ident()] = self._jobs[threading.get_ident()]._with(**changes)

    def _progress(self) -> Progress:
        own, *others = self._jobs.copy().values()
        jobs = others or [own]
        return Progress(**dict(jobs[0]), jobs=tuple(jobs))

    def poll(self) -> None:
        """Raises Halt if the run must stop. In the run's own thread, it also reports progress and events."""
        if threading.get_ident() == self._main_thread:
            if time.monotonic() - self._published_at >= _PUBLISH_INTERVAL_SECONDS:
                self.publish()
            self.flush()
            if self.run and self._journal.runs.stop_request(self.run) == "now":
                self.interrupt()
        if self._halt:
            raise Halt(self._halt.stop, self._halt.reason)

    def stop_requested(self) -> bool:
        """Whether the user asked to stop, even if only after the current tasks, which `poll` ignores."""
        return bool(self.run and self._journal.runs.stop_request(self.run))

    def publish(self) -> None:
        """Save the progress to the journal, and charge the time since it was last saved."""
        with self._journal.transaction():
            now = time.monotonic()
            if self.run:
                self._journal.runs.save_progress(self.run, self._progress(), now - self._published_at)
            self._published_at = now

    def flush(self) -> None:
        """Send the listeners every new event, then the current progress."""
        if not self._listeners:
            return
        events = self._journal.events(after=self._last_event_seq)
        self._last_event_seq = events[-1].seq if events else self._last_event_seq
        updates: list[Event | Progress] = [*events, self._progress()._with(spent=self._journal.runs.spent())]
        for update in updates:
            for listener in self._listeners:
                listener(update)

    def sleep_until(self, moment: float, on_poll: Callable[[], None] = lambda: None) -> None:
        while (left := moment - time.time()) > 0:
            self.poll()
            on_poll()
            time.sleep(min(left, 0.2))
