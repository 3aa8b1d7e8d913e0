"""Gives each thread a clone that no other uses. Clones of one kind are named `work`, `work-2` and so on."""

import itertools
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager


class Pool:
    def __init__(self) -> None:
        self._in_use: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def reserve(self, kind: str, occupied: Callable[[], Collection[str]] = set) -> Iterator[str]:
        """Reserve the first clone that is neither in use nor `occupied`, and yield its name."""
        with self._lock:
            taken = self._in_use.union(occupied())
            names = (kind if number == 1 else f"{kind}-{number}" for number in itertools.count(1))
            name = next(name for name in names if name not in taken)
            self._in_use.add(name)
        try:
            yield name
        finally:
            with self._lock:
                self._in_use.remove(name)


@contextmanager
def holding(lock: threading.Lock, on_poll: Callable[[], None]) -> Iterator[None]:
    """Hold a lock. `on_poll` is called while waiting for it, and may raise to end the wait."""
    while not lock.acquire(timeout=0.1):
        on_poll()
    try:
        yield
    finally:
        lock.release()
