"""Counts how often an action has been repeated with no change on the screen."""

import time
from collections.abc import Callable
from dataclasses import replace

from PIL import Image

from signoff._desktop.screen_changes import ScreenState, watch
from signoff._desktop.tool_schemas import Input

WARN_AFTER, STALLED = 3, 5
"""The number of repeats at which the agent is warned, and at which it has stalled."""

_JITTER_PIXELS, _MAX_STREAKS = 10, 12
_LARGE_CHANGE_PIXELS = 20_000
"""A change of more pixels than this is too large to be a cursor or a clock."""
_CLOCK_WIDTH, _CLOCK_HEIGHT, _CLOCK_LAG_SECONDS = 400, 100, 2


class _Streak:
    """A repeated action, and the screen after its last repeat."""

    def __init__(self, action: Input, screen: ScreenState) -> None:
        self.action, self.screen, self.times, self.at = action, screen, 1, time.time()
        self._ignored_minute, self._ignored_after_others = 0, False

    def update_screen(self, screen: ScreenState, *, after_others: bool = False) -> bool:
        """Store the new screen state, and return whether it differs from the previous one."""
        old, since, box = self.screen, self.at, screen.change_from(self.screen)
        self.screen, self.at = (
            replace(screen, clocks=screen.clocks or (() if box else old.clocks)),
            time.time(),
        )
        if box is None:
            return False
        # A clock without seconds is not seen moving, so one small change per minute is ignored.
        minute = int(self.at // 60)
        new_minute = minute not in ((since - _CLOCK_LAG_SECONDS) // 60, self._ignored_minute)
        small = box[2] - box[0] <= _CLOCK_WIDTH and box[3] - box[1] <= _CLOCK_HEIGHT
        # After other actions, the change may be their effect, as when each small edit is saved. So it is
        # ignored only once.
        ignored = new_minute and small and not (after_others and self._ignored_after_others)
        self._ignored_minute = minute if ignored else self._ignored_minute
        self._ignored_after_others = ignored and (after_others or self._ignored_after_others)
        return not ignored


def _is_repeat(one: Input, other: Input) -> bool:
    def alike(name: str) -> bool:
        a, b = getattr(one, name), getattr(other, name)
        return bool(abs(a - b) <= _JITTER_PIXELS if name in ("x", "y", "to_x", "to_y") else a == b)

    return type(one) is type(other) and all(map(alike, type(one).model_fields))


class Stalls:
    def __init__(self, grab: Callable[[], Image.Image]) -> None:
        self._grab = grab
        self._streaks: list[_Streak] = []

    def count(self, action: Input, perform: Callable[[], Image.Image]) -> int:
        """Perform the action. Return how many times in a row it has ended on this same screen."""
        streak = next((streak for streak in self._streaks if _is_repeat(streak.action, action)), None)
        others = [other for other in self._streaks if other is not streak]
        continues = streak and self._refresh(streak)
        after = ScreenState.from_frame(perform())
        if streak and continues and not _differs_widely(streak.screen, after):
            streak.times = 1 if streak.update_screen(watch(self._grab)) else streak.times + 1
            streak.action = action
        else:
            streak = _Streak(action, after)
        self._streaks = [streak, *others][:_MAX_STREAKS]
        return streak.times

    def _refresh(self, streak: _Streak) -> bool:
        """Update the streak to the current screen. Returns False if the streak is clearly over."""
        screen, is_latest = ScreenState.from_frame(self._grab()), streak is self._streaks[0]
        if streak.screen.watched and screen.change_from(streak.screen) is None:
            streak.at = time.time()
        elif not is_latest and _differs_widely(streak.screen, screen):
            return False
        elif streak.update_screen(watch(self._grab), after_others=not is_latest):
            # With no other action since, the change is a late effect of the last repeat, which then counts as
            # the first.
            streak.times = int(is_latest)
        return True


def _differs_widely(old: ScreenState, new: ScreenState) -> bool:
    return new.beyond(old).histogram()[255] > _LARGE_CHANGE_PIXELS
