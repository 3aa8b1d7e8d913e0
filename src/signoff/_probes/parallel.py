"""Runs work on a thread pool. All threads stop when one of them halts, or at Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from signoff._core.errors import Halt
from signoff._host.signals import on_interrupt
from signoff._probes.client import ProbeClient, ProbeMeter

Piece = TypeVar("Piece")


def run_in_parallel(
    pieces: Sequence[Piece],
    work: Callable[[Piece], None],
    *,
    jobs: int,
    meter: ProbeMeter,
    voices: Sequence[ProbeClient],
    on_poll: Callable[[], None] = lambda: None,
) -> None:
    """Calls `work` on each piece, and returns when all threads end. `meter.halt` is set if they stopped
    early.
    """

    def guarded(piece: Piece) -> None:
        try:
            work(piece)
        except Halt as halt:
            meter.stop(halt)
        except BaseException as error:
            meter.stop(Halt("error", str(error)))
            raise

    with on_interrupt(lambda: _interrupt(meter)), ThreadPoolExecutor(jobs) as pool:
        futures = [pool.submit(guarded, piece) for piece in pieces]
        pending = set(futures)
        try:
            while pending:
                pending = wait(pending, timeout=0.2).not_done
                on_poll()
                for client in voices if meter.halt and meter.halt.stop != "limit" else ():
                    client.transport.cancel()
        finally:
            if pending:
                meter.stop(Halt("stopped", "the listener failed"))
    for future in futures:
        future.result()


def _interrupt(meter: ProbeMeter) -> None:
    meter.halt = Halt("stopped", "you stopped it")
