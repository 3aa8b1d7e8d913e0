"""Decides whether a gain also shows on the holdout."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from signoff._core.statistics import sum_of_squares

_REQUIRED_FRACTION = 0.5
"""The fraction of the claimed gain that the holdout must show."""


def gain_and_error(gains: Sequence[float]) -> tuple[float, float]:
    """The mean gain of some pairs, and its standard error."""
    return fmean(gains), math.sqrt(sum_of_squares(gains) / len(gains) / max(len(gains) - 1, 1))


def judge_holdout(
    gains: Sequence[float], baseline: float, *, claimed: float, claimed_from: float
) -> Literal["holds", "overfit", "unclear"]:
    """A gain holds if the holdout shows at least half of it. Each gain is taken relative to its baseline."""
    gain, error = gain_and_error(gains)
    expected = claimed * abs(baseline / claimed_from) if baseline and claimed_from else claimed
    needed = expected - (1 - _REQUIRED_FRACTION) * abs(expected)
    return "holds" if gain >= needed else "overfit" if gain + 2 * error < needed else "unclear"
