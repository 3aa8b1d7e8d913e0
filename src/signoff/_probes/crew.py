"""Many calls at once, which all end when one has a reason to stop, or at Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from signoff._core.errors import Halt
from signoff._probes.voice import Meter, Voice

Piece = TypeVar("Piece")


def work_through(
    pieces: Sequence[Piece],
    work: Callable[[Piece], None],
    *,
    jobs: int,
    meter: Meter,
    voices: Sequence[Voice],
    each_beat: Callable[[], None] = lambda: None,
) -> None:
    """Return when all threads have ended. `meter.halt` then says whether work was left."""

    def guarded(piece: Piece) -> None:
        try:
            work(piece)
        except Halt as halt:
            meter.stop(halt)
        except BaseException as error:
            meter.stop(Halt("error", str(error)))
            raise

    with _signals_stop(meter), ThreadPoolExecutor(jobs) as pool:
        futures = [pool.submit(guarded, piece) for piece in pieces]
        pending = set(futures)
        try:
            while pending:
                pending = wait(pending, timeout=0.2).not_done
                each_beat()
                for voice in voices if meter.halt and meter.halt.stop != "limit" else ():
                    voice.line.cut()
        finally:
            if pending:
                meter.stop(Halt("stopped", "the listener failed"))
    for future in futures:
        future.result()


@contextmanager
def _signals_stop(meter: Meter) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        meter.halt = Halt("stopped", "you stopped it")

    wanted = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, interrupt) for number in wanted}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
