"""Lending clones to threads. One kind's clones are named `work`, `work-2`, `work-3` and so on."""

import itertools
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager


class Pool:
    def __init__(self) -> None:
        self._lent: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def lend(self, kind: str, occupied: Callable[[], Collection[str]] = set) -> Iterator[str]:
        """The name of the first clone that is neither lent nor `occupied`."""
        with self._lock:
            taken = self._lent.union(occupied())
            names = (kind if number == 1 else f"{kind}-{number}" for number in itertools.count(1))
            name = next(name for name in names if name not in taken)
            self._lent.add(name)
        try:
            yield name
        finally:
            with self._lock:
                self._lent.remove(name)


@contextmanager
def holding(lock: threading.Lock, on_poll: Callable[[], None]) -> Iterator[None]:
    """Hold a lock. `each_beat` may end the wait for it by raising."""
    while not lock.acquire(timeout=0.1):
        on_poll()
    try:
        yield
    finally:
        lock.release()
