"""Counting how often an action has been done with no change on the screen."""

import time
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from signoff._core.desktop_tools import Input
from signoff._host.desktop.looks import Look, watch

REPORTED, STALLED = 3, 5

_JITTER, _REMEMBERED = 10, 12
_SURELY_CHANGED = 20_000
"""Pixels: more than any cursor or clock."""
_CLOCK_WIDTH, _CLOCK_HEIGHT, _CLOCK_LAG = 400, 100, 2


class _Streak(NamedTuple):
    action: Input
    times: int
    look: Look
    """The screen after the last of them."""
    at: float


def _is_repeat(one: Input, other: Input) -> bool:
    def alike(name: str) -> bool:
        a, b = getattr(one, name), getattr(other, name)
        return bool(abs(a - b) <= _JITTER if name in ("x", "y", "to_x", "to_y") else a == b)

    return type(one) is type(other) and all(map(alike, type(one).model_fields))


class Stalls:
    def __init__(self, grab: Callable[[], Image.Image], now: Callable[[], float] = time.time) -> None:
        self._grab, self._now = grab, now
        self._streaks: list[_Streak] = []
        self._excused_minute = 0

    def count(self, action: Input, perform: Callable[[], Image.Image]) -> int:
        """Perform the action. Return how many times running it has ended on this same screen."""
        streak = next((streak for streak in self._streaks if _is_repeat(streak.action, action)), None)
        before, times = self._before(streak) if streak else (None, 0)
        began = self._now()
        after = Look.glance(perform())
        if before and not _differs_widely(before, after):
            after = watch(self._grab)
        times = times + 1 if before and after.watched and self._is_same(before, after, began) else 1
        others = [other for other in self._streaks if other is not streak]
        self._streaks = [_Streak(action, times, after, self._now()), *others][:_REMEMBERED]
        return times

    def _before(self, streak: _Streak) -> tuple[Look | None, int]:
        """The screen now, if it is worth watching, and how much of the streak still counts."""
        look = Look.glance(self._grab())
        if streak.look.watched and look.change_from(streak.look) is None:
            return streak.look, streak.times
        is_latest = streak is self._streaks[0]
        if not is_latest and _differs_widely(streak.look, look):
            return None, 0
        look = watch(self._grab)
        # If nothing else was done since, a change is a late effect of the last time, now the first.
        return look, streak.times if self._is_same(streak.look, look, streak.at) else int(is_latest)

    def _is_same(self, old: Look, new: Look, since: float) -> bool:
        change = new.change_from(old)
        if change is None or not (box := change.getbbox()):
            return True
        # A clock that shows only minutes is never seen moving, so one small change a minute is taken for it.
        minute = int(self._now() // 60)
        turned = minute != (since - _CLOCK_LAG) // 60 and minute != self._excused_minute
        if turned and box[2] - box[0] <= _CLOCK_WIDTH and box[3] - box[1] <= _CLOCK_HEIGHT:
            self._excused_minute = minute
            return True
        return False


def _differs_widely(old: Look, new: Look) -> bool:
    return new.beyond(old).histogram()[255] > _SURELY_CHANGED
