"""Lines of descent: whose turn it is, from which parent, and with which mate. The rules are pure."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from signoff._research.keep_rule import BASELINE

PLATEAU = 5
"""After this many experiments with no keep, a line is stuck."""
_CROSS_EVERY = 4
_DISTINCT = 0.25

Distance = Callable[[int, int], float]


class Step(NamedTuple):
    """One experiment of the past."""

    number: int
    line: int
    parent: int
    kept: bool


class Turn(NamedTuple):
    line: int
    parent: int
    mate: int | None
    dry: int
    """How many experiments in a row the line has made from this parent."""


def distance(one: frozenset[str], other: frozenset[str]) -> float:
    """From 0 to 1: how much two versions differ, given the lines in which each differs from the baseline."""
    return len(one ^ other) / len(one | other) if one or other else 0.0


def heads(past: Sequence[Step], size: int) -> dict[int, int]:
    latest = {step.line: step.number if step.kept else step.parent for step in past}
    return {line: latest.get(line, BASELINE) for line in range(1, size + 1)}


def next_turn(past: Sequence[Step], size: int, merit: Mapping[int, float], apart: Distance) -> Turn:
    """`merit` has every kept version, and more is better."""
    line, others = len(past) % size + 1, heads(past, size)
    parent, own = others.pop(line), [step for step in past if step.line == line]
    dry = next((n for n, step in enumerate(reversed(own)) if step.kept or step.parent != parent), len(own))
    rivals = sorted(set(others.values()))
    if rivals and dry >= PLATEAU and all(merit[parent] <= merit[rival] for rival in rivals):
        # The last line starts again from a better version, but never from one that is like another line's.
        better = sorted((v for v in merit if merit[v] > merit[parent]), key=lambda v: -merit[v])
        unlike = (v for v in better if all(apart(v, rival) >= _DISTINCT for rival in rivals))
        if (heir := next(unlike, None)) is not None:
            return Turn(line, heir, None, 0)
    mates = [rival for rival in rivals if rival != BASELINE and apart(parent, rival) > 0]
    if parent == BASELINE or not mates or (len(own) + 1) % _CROSS_EVERY:
        return Turn(line, parent, None, dry)
    return Turn(line, parent, max(mates, key=lambda v: (apart(parent, v) >= _DISTINCT, merit[v])), dry)
