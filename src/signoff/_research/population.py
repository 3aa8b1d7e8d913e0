"""Pure rules that choose the next experiment's line of descent, its parent and its mate."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from signoff._research.keep_rule import BASELINE

PLATEAU = 5
"""After this many experiments with no keep, a line is stuck."""
_CROSS_EVERY = 4
"""One in this many of a line's experiments gets a mate from another line."""
_DISTINCT = 0.25
"""The least `distance` at which two versions count as different."""

Distance = Callable[[int, int], float]


class Step(NamedTuple):
    """An earlier experiment."""

    number: int
    line: int
    parent: int
    kept: bool


class Turn(NamedTuple):
    line: int
    parent: int
    mate: int | None
    since_keep: int
    """How many experiments in a row the line has made from this parent."""


def distance(one: frozenset[str], other: frozenset[str]) -> float:
    """From 0 to 1: how much two versions differ, given the lines in which each differs from the baseline."""
    return len(one ^ other) / len(one | other) if one or other else 0.0


def heads(past: Sequence[Step], size: int) -> dict[int, int]:
    """Maps each line to its newest version."""
    latest = {step.line: step.number if step.kept else step.parent for step in past}
    return {line: latest.get(line, BASELINE) for line in range(1, size + 1)}


def next_turn(past: Sequence[Step], size: int, merit: Mapping[int, float], apart: Distance) -> Turn:
    """Choose the next line, parent and mate. `merit` scores each kept version, and higher is better."""
    line, others = len(past) % size + 1, heads(past, size)
    parent, on_line = others.pop(line), [step for step in past if step.line == line]
    since_keep = next(
        (n for n, step in enumerate(reversed(on_line)) if step.kept or step.parent != parent), len(on_line)
    )
    rivals = sorted(set(others.values()))
    if rivals and since_keep >= PLATEAU and all(merit[parent] <= merit[rival] for rival in rivals):
        # The worst line is stuck. It restarts from a better version that is unlike the other lines' heads.
        better = sorted((v for v in merit if merit[v] > merit[parent]), key=lambda v: -merit[v])
        unlike = (v for v in better if all(apart(v, rival) >= _DISTINCT for rival in rivals))
        if (restart := next(unlike, None)) is not None:
            return Turn(line, restart, None, 0)
    mates = [rival for rival in rivals if rival != BASELINE and apart(parent, rival) > 0]
    if parent == BASELINE or not mates or (len(on_line) + 1) % _CROSS_EVERY:
        return Turn(line, parent, None, since_keep)
    return Turn(line, parent, max(mates, key=lambda v: (apart(parent, v) >= _DISTINCT, merit[v])), since_keep)
