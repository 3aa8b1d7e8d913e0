"""A run's heartbeat. Every wait calls it, so a run always shows progress and always hears `stop`."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from signoff._core.errors import Halt
from signoff._core.records import Event, JobProgress, Progress
from signoff._core.text import one_line
from signoff._journal import Journal

Listener = Callable[[Event | Progress], None]

_PUBLISH_EVERY = 1.0


class RunMonitor:
    """Each thread has its own task, stage and activity. Listeners are called only in the run's thread."""

    def __init__(self, journal: Journal, listeners: Sequence[Listener] = ()) -> None:
        self._journal, self._listeners = journal, listeners
        self._seen = journal.last_seq()
        self._published = time.monotonic()
        self._main = threading.get_ident()
        self._jobs = {self._main: JobProgress()}
        self.run: int | None = None
        self._halt: Halt | None = None

    def interrupt(self, halt: Halt | None = None) -> None:
        """Safe in a signal handler, and obeyed by every thread at its next beat."""
        self._halt = self._halt or halt or Halt("stopped", "at the user's request")

    @contextmanager
    def job(self) -> Iterator[None]:
        """Show what this further thread does."""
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
        self._show(stage=stage, activity="")
        self.poll()

    def activity(self, text: str) -> None:
        self._show(activity=one_line(text, 120))

    def _show(self, **changes: str) -> None:
        self._jobs[threading.get_ident()] = self._jobs[threading.get_ident()]._with(**changes)

    def _progress(self) -> Progress:
        own, *others = self._jobs.copy().values()
        jobs = others or [own]
        return Progress(**dict(jobs[0]), jobs=tuple(jobs))

    def poll(self) -> None:
        if threading.get_ident() == self._main:
            if time.monotonic() - self._published >= _PUBLISH_EVERY:
                self.publish()
            self.flush()
            if self.run and self._journal.runs.stop_request(self.run) == "now":
                self.interrupt()
        if self._halt:
            raise Halt(self._halt.stop, self._halt.reason)

    def stop_is_asked(self) -> bool:
        """Also if only after the tasks under way, which a beat does not obey."""
        return bool(self.run and self._journal.runs.stop_request(self.run))

    def publish(self) -> None:
        with self._journal.transaction():
            now = time.monotonic()
            if self.run:
                self._journal.runs.save_progress(self.run, self._progress(), now - self._published)
            self._published = now

    def flush(self) -> None:
        """Hand the listeners every new event, and the present state."""
        if not self._listeners:
            return
        events = self._journal.events(after=self._seen)
        self._seen = events[-1].seq if events else self._seen
        updates: list[Event | Progress] = [*events, self._progress()._with(spent=self._journal.runs.spent())]
        for update in updates:
            for listener in self._listeners:
                listener(update)

    def sleep_until(self, moment: float, on_poll: Callable[[], None] = lambda: None) -> None:
        while (left := moment - time.time()) > 0:
            self.poll()
            on_poll()
            time.sleep(min(left, 0.2))
