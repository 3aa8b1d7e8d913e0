"""The queue in which jobs wait to ship. The job that holds the lock processes all waiting entries."""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

Entry = TypeVar("Entry")


class MergeQueue:
    def __init__(self) -> None:
        self._waiting: dict[str, Any] = {}
        self._lock = threading.Lock()
        self.wakeup = threading.Event()
        """Set when an entry joins, so that the dispatch loop can start another job at once."""

    def __len__(self) -> int:
        return len(self._waiting)

    def join(
        self,
        name: str,
        entry: Entry,
        serve: Callable[[Sequence[Entry]], Collection[str]],
        on_poll: Callable[[], None],
    ) -> None:
        """Add an entry, and return once it has been processed.

        `serve` gets all entries, oldest first, and returns the names of those that it has finished with.
        """
        self._waiting[name] = entry
        self.wakeup.set()
        try:
            while name in self._waiting:
                on_poll()
                if self._lock.acquire(timeout=0.05):
                    try:
                        for served in serve(list(self._waiting.values())) if name in self._waiting else ():
                            self._waiting.pop(served, None)
                    finally:
                        self._lock.release()
        finally:
            self._waiting.pop(name, None)
