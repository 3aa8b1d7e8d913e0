"""How much fresh pairs of measurements say for a gain. In each pair the candidate comes first."""

import math
from collections.abc import Sequence
from decimal import Decimal
from statistics import fmean
from typing import NamedTuple

from signoff._core.statistics import sum_of_squares, tail

_WILD = 4
"""A candidate with this many times its rival's variance is tested on its own."""


class Pairs(NamedTuple):
    """Two or more, signed so that more is better."""

    ours: Sequence[float]
    theirs: Sequence[float]
    spread: tuple[float, int]
    """The sum of squares of all that is known of the rival, with the degrees of freedom."""

    @property
    def own_variance(self) -> float:
        return sum_of_squares(self.ours) / (len(self.ours) - 1)

    @property
    def is_wild(self) -> bool:
        return self.own_variance > _WILD * self.spread[0] / self.spread[1]

    @property
    def is_apart(self) -> bool:
        """The candidate's worst beats its rival's best."""
        return min(self.ours) > max(self.theirs) and not self.is_wild

    @property
    def doubt(self) -> float:
        """The chance of pairs as good as these, were there no gain: by a t-test, or by their ranks.

        One stalled measurement blinds a t-test for long, however plain the gain. Ranks do not mind it.
        """
        gains = [ours - theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        (total, degrees), count, fresh = self.spread, len(gains), len(gains) - 1
        variance = max(
            2 * (total + sum_of_squares(self.ours)) / (degrees + fresh), sum_of_squares(gains) / fresh
        )
        if not variance:
            return float(gains[0] <= 0)
        by_t = tail(fmean(gains) / math.sqrt(variance / count), fresh if self.is_wild else degrees + fresh)
        return min(by_t, 1 / math.comb(2 * count, count)) if self.is_apart else by_t


def one_step_apart(one: float, other: float) -> bool:
    """Whether two numbers differ by one in their last digit, as two roundings of the same number may."""
    first, second = (Decimal(repr(value)).normalize() for value in (one, other))
    place = min(0, int(first.as_tuple().exponent), int(second.as_tuple().exponent))
    return abs(first - second) == Decimal(1).scaleb(place)
