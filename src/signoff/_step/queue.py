"""A line in which jobs wait to ship. Whoever gets the turn serves everyone who is waiting."""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

Entry = TypeVar("Entry")


class MergeQueue:
    def __init__(self) -> None:
        self._waiting: dict[str, Any] = {}
        self._turn = threading.Lock()
        self.on_join: Callable[[], None] = lambda: None

    def __len__(self) -> int:
        return len(self._waiting)

    def join(
        self,
        name: str,
        entry: Entry,
        serve: Callable[[Sequence[Entry]], Collection[str]],
        on_poll: Callable[[], None],
    ) -> None:
        """Return once `serve`, which gets all entries, oldest first, has named this one as dealt with."""
        self._waiting[name] = entry
        self.on_join()
        try:
            while name in self._waiting:
                on_poll()
                if self._turn.acquire(timeout=0.05):
                    try:
                        for served in serve(list(self._waiting.values())) if name in self._waiting else ():
                            self._waiting.pop(served, None)
                    finally:
                        self._turn.release()
        finally:
            self._waiting.pop(name, None)
