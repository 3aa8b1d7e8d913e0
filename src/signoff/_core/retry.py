"""When a call to a model is made again after a fault, and when it is given up."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from signoff._core.errors import Halt
from signoff._core.faults import Fault

MAX_RETRIES = 5
RETRIED_FAULTS = ("limit", "transient", "lost")
_MAX_BACKOFF_FACTOR = 180
"""The longest pause, as a multiple of the first."""


@dataclass(frozen=True)
class RetryPolicy:
    first_pause: float
    """In seconds. Each further pause is twice as long."""
    retries: int = MAX_RETRIES
    longest_wait: float | None = None
    """If set, a call that would have to wait longer is given up. If None, a usage limit is waited out."""

    def retry_at(self, fault: Fault, count: int) -> float | None:
        """When to call again after this fault, the `count`-th of its kind. None means to give up."""
        now, waits_out_limit = time.time(), fault.kind == "limit" and self.longest_wait is None
        if count > self.retries and not waits_out_limit:
            return None
        if fault.kind not in ("limit", "transient"):
            return now
        backoff: float = self.first_pause * min(2 ** (count - 1), _MAX_BACKOFF_FACTOR)
        stated = max((fault.retry_at or now) - now, 0)
        if fault.kind == "limit":
            pause = stated or backoff
        else:  # A provider that is down cannot know for how long, so its word only lengthens the back-off.
            pause = max(backoff, min(stated, self.first_pause * _MAX_BACKOFF_FACTOR))
        return None if self.longest_wait is not None and pause > self.longest_wait else now + pause

    def retry_at_or_halt(self, agent: str, fault: Fault, count: int) -> float:
        if (moment := self.retry_at(fault, count)) is None:
            raise Halt("error", f"{agent} failed {count} times in a row: {fault.message}")
        return moment


def waiting_message(agent: str, *, at_limit: bool, until: float) -> str:
    why = "is at its usage limit" if at_limit else "could not reach its model"
    return f"{agent} {why}; waiting until {datetime.fromtimestamp(until):%a %H:%M:%S}"


class CrashCounter:
    """Stops a run whose agent fails call after call. A crash is not retried, so `RetryPolicy` misses it."""

    def __init__(self) -> None:
        self._in_a_row: Counter[str] = Counter()

    def count(self, agent: str, crash: Fault | None) -> None:
        self._in_a_row[agent] = count = self._in_a_row[agent] + 1 if crash else 0
        if crash and count > MAX_RETRIES:
            raise Halt("error", f"{count} calls of {agent} in a row failed: {crash.message}")
