"""Tests and confidence intervals. Replies within a world are not independent, so each world is one sample."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist, fmean, variance

from signoff._core.statistics import t_tail_probability
from signoff._probes.records import Effect

_Z = NormalDist().inv_cdf(0.975)
_MIN_FLIPS = 2
"""The variance is computed as if at least this many answers changed between pass and fail."""


@cache
def t_bound(tails: float, freedom: int) -> float:
    """Returns the t whose two-sided tail probability is `tails`, found by bisection."""
    low, high = 0.0, 1e6
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if 2 * t_tail_probability(middle, freedom) > tails else (low, middle)
    return high


def paired_effect(worlds: Sequence[Sequence[int]], tests: int = 1) -> Effect:
    """Runs a paired t-test on each world's mean change, with Bonferroni's correction for `tests` tests.

    A few worlds can agree by luck, so the variance is at least what it would be if each answer changed
    independently.
    """
    means, count = [fmean(world) for world in worlds], len(worlds)
    change = fmean(means)
    if count < 2:
        return Effect(change=change, low=-1, high=1, p=1, worlds=count)
    flips = sum(sum(map(abs, world)) / len(world) ** 2 for world in worlds) / count**2
    least = _MIN_FLIPS / sum(map(len, worlds)) ** 2
    error = math.sqrt(max(variance(means) / count, flips, least))
    margin = t_bound(0.05 / tests, count - 1) * error
    p = min(1, tests * 2 * t_tail_probability(abs(change / error), count - 1))
    return Effect(
        change=change, low=max(-1, change - margin), high=min(1, change + margin), p=p, worlds=count
    )


def many_rose(changes: Sequence[float], tests: int = 1) -> bool:
    """Returns True if more conversations rose by over 0.5 than chance explains.

    The test is valid even if each conversation passes or fails as a whole. Such a rise needs the old score
    below 0.5 and the new one above, which for identical models has a probability of at most 1/4.
    """
    count, risen = len(changes), sum(change > 0.5 for change in changes)
    ways = sum(math.comb(count, k) * 3 ** (count - k) for k in range(risen, count + 1))
    return bool(ways / 4**count <= 0.025 / tests)


def wilson(share: float, count: float) -> tuple[float, float]:
    """Returns the 95% Wilson interval of a proportion."""
    centre = share + _Z**2 / (2 * count)
    margin = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    return (centre - margin) / (1 + _Z**2 / count), (centre + margin) / (1 + _Z**2 / count)


def format_effect(effect: Effect) -> str:
    """Formats an effect and its interval in percentage points."""
    change, low, high = (f"{round(100 * each):+d}" for each in (effect.change, effect.low, effect.high))
    return f"{change} ({low} to {high})" if effect.worlds > 1 else f"{change} (one world)"
