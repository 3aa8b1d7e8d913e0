"""Counting how often an action has been done with no change on the screen."""

import time
from collections.abc import Callable
from dataclasses import replace

from PIL import Image

from signoff._desktop.screen_changes import ScreenState, watch
from signoff._desktop.tool_schemas import Input

REPORTED, STALLED = 3, 5

_JITTER, _REMEMBERED = 10, 12
_SURELY_CHANGED = 20_000
"""Pixels: more than any cursor or clock."""
_CLOCK_WIDTH, _CLOCK_HEIGHT, _CLOCK_LAG = 400, 100, 2


class _Streak:
    """One action, and the screen after the last time that it was done."""

    def __init__(self, action: Input, look: ScreenState) -> None:
        self.action, self.look, self.times, self.at = action, look, 1, time.time()
        self._excused_minute, self._excused_others = 0, False

    def moves_on_to(self, look: ScreenState, *, after_others: bool = False) -> bool:
        """Take this as the screen from now on, and say whether it is another."""
        old, since, box = self.look, self.at, look.change_from(self.look)
        self.look, self.at = replace(look, clocks=look.clocks or (() if box else old.clocks)), time.time()
        if box is None:
            return False
        # A clock that shows only minutes is never seen moving, so one small change a minute is taken for it.
        minute = int(self.at // 60)
        turned = minute not in ((since - _CLOCK_LAG) // 60, self._excused_minute)
        small = box[2] - box[0] <= _CLOCK_WIDTH and box[3] - box[1] <= _CLOCK_HEIGHT
        # After other actions it may as well be their work, as when each small edit is saved. So only once.
        excused = turned and small and not (after_others and self._excused_others)
        self._excused_minute = minute if excused else self._excused_minute
        self._excused_others = excused and (after_others or self._excused_others)
        return not excused


def _is_repeat(one: Input, other: Input) -> bool:
    def alike(name: str) -> bool:
        a, b = getattr(one, name), getattr(other, name)
        return bool(abs(a - b) <= _JITTER if name in ("x", "y", "to_x", "to_y") else a == b)

    return type(one) is type(other) and all(map(alike, type(one).model_fields))


class Stalls:
    def __init__(self, grab: Callable[[], Image.Image]) -> None:
        self._grab = grab
        self._streaks: list[_Streak] = []

    def count(self, action: Input, perform: Callable[[], Image.Image]) -> int:
        """Perform the action. Return how many times running it has ended on this same screen."""
        streak = next((streak for streak in self._streaks if _is_repeat(streak.action, action)), None)
        others = [other for other in self._streaks if other is not streak]
        continues = streak and self._catch_up(streak)
        after = ScreenState.glance(perform())
        if streak and continues and not _differs_widely(streak.look, after):
            streak.times = 1 if streak.moves_on_to(watch(self._grab)) else streak.times + 1
            streak.action = action
        else:
            streak = _Streak(action, after)
        self._streaks = [streak, *others][:_REMEMBERED]
        return streak.times

    def _catch_up(self, streak: _Streak) -> bool:
        """Bring the streak to the screen as it is now, unless it is plainly over."""
        look, is_latest = ScreenState.glance(self._grab()), streak is self._streaks[0]
        if streak.look.watched and look.change_from(streak.look) is None:
            streak.at = time.time()
        elif not is_latest and _differs_widely(streak.look, look):
            return False
        elif streak.moves_on_to(watch(self._grab), after_others=not is_latest):
            # If nothing else was done since, that is a late effect of the last time, now the first.
            streak.times = int(is_latest)
        return True


def _differs_widely(old: ScreenState, new: ScreenState) -> bool:
    return new.beyond(old).histogram()[255] > _SURELY_CHANGED
