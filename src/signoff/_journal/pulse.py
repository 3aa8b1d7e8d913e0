"""A run's heartbeat. Every wait calls it, so a run always shows progress and always hears `stop`."""

import time
from collections.abc import Callable, Sequence

from signoff._core.errors import Halt
from signoff._core.records import Event, Progress
from signoff._core.text import line
from signoff._journal import Journal

Listener = Callable[[Event | Progress], None]

_PUBLISH_EVERY = 1.0


class Pulse:
    def __init__(self, journal: Journal, listeners: Sequence[Listener] = ()) -> None:
        self._journal, self._listeners = journal, listeners
        self._seen = journal.last_seq()
        self._published = time.monotonic()
        self._progress = Progress()
        self.run: int | None = None
        self._interrupted = False

    def interrupt(self) -> None:
        """Safe in a signal handler, and obeyed at the next beat."""
        self._interrupted = True

    def task(self, id: str | None) -> None:
        if id != self._progress.task:
            self.publish()
            self._progress = Progress(task=id)

    def stage(self, stage: str) -> None:
        self._progress = self._progress._with(stage=stage, activity="")
        self.beat()

    def activity(self, text: str) -> None:
        self._progress = self._progress._with(activity=line(text, 120))

    def beat(self) -> None:
        if time.monotonic() - self._published >= _PUBLISH_EVERY:
            self.publish()
        self.flush()
        if self._interrupted or (self.run and self._journal.runs.stop_request(self.run) == "now"):
            raise Halt("stopped", "at the user's request")

    def publish(self) -> None:
        now = time.monotonic()
        if self.run:
            self._journal.runs.beat(self.run, self._progress, now - self._published)
        self._published = now

    def flush(self) -> None:
        """Hand the listeners every new event, and the present state."""
        if not self._listeners:
            return
        events = self._journal.events(after=self._seen)
        self._seen = events[-1].seq if events else self._seen
        updates: list[Event | Progress] = [*events, self._progress._with(spent=self._journal.runs.spent())]
        for update in updates:
            for listener in self._listeners:
                listener(update)

    def sleep_until(self, moment: float, each_beat: Callable[[], None] = lambda: None) -> None:
        while (left := moment - time.time()) > 0:
            self.beat()
            each_beat()
            time.sleep(min(left, 0.2))
