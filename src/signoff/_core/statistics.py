"""Student's t distribution, for research and probes. scipy is too large to require for this."""

import math
from collections.abc import Sequence
from statistics import fmean


def sum_of_squares(values: Sequence[float]) -> float:
    """The sum of squared distances from the mean. Exactly zero for equal values."""
    if len(set(values)) < 2:
        return 0.0
    mean = fmean(values)
    return math.fsum((value - mean) * (value - mean) for value in values)


def t_tail_probability(t: float, degrees: int) -> float:
    """The probability of a value above `t`. Uses the finite series for integer degrees of freedom."""
    angle = math.atan(t / math.sqrt(degrees))
    cosine, odd = math.cos(angle), degrees % 2
    term, series = cosine if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    within = (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series
    return max(0.0, (1 - within) / 2)
