"""Turns Ctrl-C into a request to stop, so that it never interrupts a write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_interrupt(note: Callable[[], None]) -> Iterator[None]:
    """Call `note` on SIGINT or SIGTERM. Does nothing outside the main thread."""
    wanted = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: note()) for number in wanted}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
