"""Keep or discard. The rules are pure: they see only numbers, which they ask of the scales.

One measurement screens a candidate. A promising one is then measured afresh, in pairs with its rival, until
the gain is beyond doubt or beyond hope. The screening value is no part of that test, since it was picked for
being good. The tests of one run share one chance of a false keep, however many there are.
"""

import math
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Annotated, Literal, NamedTuple, Protocol

from pydantic import Field

from signoff._core.receipt import Basis
from signoff._core.statistics import sum_of_squares
from signoff._research.pairs import Pairs, one_step_apart

FALSE_KEEPS = 0.05
"""The chance that a run keeps any gain that is not there."""
BASELINE = 0

_SHARES = 20
"""The first this many tests get half of that chance."""
_SCREEN = 1.15
_HOPE = 0.9
"""In standard deviations: the gain that a screening must show, and that each further pair must keep up."""
_FEWEST_PAIRS, _MOST_PAIRS, _SIMPLER_PAIRS = 3, 12, 4
_ONE_DRAW = 5
"""In standard deviations: the gain asked of a candidate that ignores its seed, and may have picked one."""
_LOOKS = _MOST_PAIRS - _FEWEST_PAIRS + 2
"""A t-test after each pair, and one test by ranks: if more pairs pass that, fewer were apart too."""
_STANDS_OUT = 3
_ERRATIC = 4
"""With this many times its rival's standard deviation, it cannot be shown to be as good."""
_STALE, _RECENT, _REMEMBERED = 10, 5, 40
_SAME_SCALE = 0.1

Keep = Literal["confirmed", "greedy"]


class Sampler(Protocol):
    """Measures versions, which are known by the number of their experiment."""

    def one(self, version: int) -> float: ...

    def pair(self, first: int, second: int) -> tuple[float, float]:
        """One fresh measurement of each, back to back, with the same seed."""


@dataclass(frozen=True)
class KeepSettings:
    goal: Literal["min", "max"] = "min"
    keep: Keep = "confirmed"
    repeats: int = 5
    min_gain: float = 0.0
    line_cost: float = 0.0
    max_loss: float = 0.0
    timed: bool = False
    """The job reads a clock, so a value that never varies may only be rounded."""

    def gain(self, new: float, old: float) -> float:
        return old - new if self.goal == "min" else new - old


class Verdict(NamedTuple):
    basis: Basis | None
    """Why it is kept. None if it is not."""
    reason: str
    rival: int
    value: float
    rival_value: float
    pairs: tuple[tuple[float, float], ...] = ()
    noise: float = 0.0


@dataclass
class Version:
    """What is known of a version that was kept."""

    lines: int
    tokens: int
    """Unlike lines, these leave out comments and layout."""
    value: float
    values: list[float]
    """Its latest measurements, oldest first."""
    anchor: int
    """The best among itself and its ancestors. Simpler code is held to that, so that losses cannot add up."""
    inherited: tuple[float, int] = (0.0, 0)
    """Its parent's sum of squares, with the degrees of freedom."""
    idle: int = 0

    @property
    def spread(self) -> tuple[float, int]:
        return self.inherited[0] + sum_of_squares(self.values), self.inherited[1] + len(self.values) - 1

    @property
    def noise(self) -> float:
        total, degrees = self.spread
        return math.sqrt(total / degrees) if degrees else 0.0

    def add(self, value: float) -> None:
        self.values, self.idle = [*self.values[1 - _REMEMBERED :], value], 0


class _Candidate(NamedTuple):
    number: int
    lines: int
    tokens: int
    first: float


@dataclass
class KeepState:
    """All that earlier experiments leave to later decisions."""

    versions: dict[int, Version] = field(default_factory=dict)
    best: Annotated[int, Field(alias="champion")] = BASELINE
    record: int = BASELINE
    """The best that ever was champion."""
    tests: int = 0
    exact: bool = False
    """The baseline gave the same value every time."""


class KeepRule:
    def __init__(self, rule: KeepSettings, known: KeepState, sampler: Sampler) -> None:
        self._rule, self._known, self._sampler = rule, known, sampler

    def baseline(self, lines: int, tokens: int | None = None) -> Version:
        repeats = 1 if self._rule.keep == "greedy" else self._rule.repeats
        values = [self._sampler.one(BASELINE) for _ in range(repeats)]
        self._known.exact = len(set(values)) == 1
        self._known.versions[BASELINE] = Version(
            lines, lines if tokens is None else tokens, _mean(values), values, BASELINE
        )
        return self._known.versions[BASELINE]

    def judge(
        self, number: int, lines: int, parent: int, *, tokens: int | None = None, may_vary: bool = False
    ) -> tuple[Verdict, Verdict | None]:
        """The verdict against its parent and, if that keeps it, the one against the champion.

        `may_vary` says that the change could bring chance into a metric that had none.
        """
        known = self._known
        candidate = _Candidate(number, lines, lines if tokens is None else tokens, self._sampler.one(number))
        leads = parent == known.best
        anchor = known.record if leads else known.versions[parent].anchor
        verdict = self._contest(candidate, parent, anchor)
        if known.exact and self._hides_noise(candidate, verdict, may_vary):
            known.exact = False
            verdict = self._contest(candidate, parent, anchor)
            varies = any(ours != candidate.first for ours, _ in verdict.pairs)
            # Chance that a candidate brought along is discarded with it.
            known.exact = not (verdict.noise or (varies and (verdict.basis or not may_vary)))
        if not verdict.basis:
            return verdict, None
        known.versions[number] = self._heir(candidate, known.versions[parent], verdict)
        if leads:
            return verdict, verdict
        return verdict, self._contest(candidate._replace(first=verdict.value), known.best, known.record)

    def _hides_noise(self, candidate: _Candidate, verdict: Verdict, may_vary: bool) -> bool:
        """Whether one measurement is too little for this keep, though the baseline never varied."""
        if (
            verdict.basis == "exact"
            and self._rule.timed
            and one_step_apart(verdict.value, verdict.rival_value)
        ):
            return True
        doubted = may_vary and verdict.basis in ("exact", "simpler")
        return doubted and self._sampler.one(candidate.number) != candidate.first

    def _contest(self, candidate: _Candidate, rival: int, anchor: int) -> Verdict:
        rule, other = self._rule, self._known.versions[rival]
        added = candidate.lines - other.lines
        smaller = added < 0 and candidate.tokens < other.tokens
        price = 0.0 if rule.keep == "greedy" else max(added, 0) * rule.line_cost * abs(other.value)
        if not self._known.exact:
            return self._simpler(candidate, anchor) if smaller else self._gainful(candidate, rival, price)
        gain = rule.gain(candidate.first, other.value)
        if short := self._shortfall(gain, price):
            if smaller and rule.keep != "greedy":
                return self._simpler(candidate, anchor)
            return Verdict(None, short, rival, candidate.first, other.value)
        basis: Basis = "greedy" if rule.keep == "greedy" else "exact"
        return Verdict(basis, f"better by {gain:.4g} in one measurement", rival, candidate.first, other.value)

    def _shortfall(self, gain: float, price: float) -> str | None:
        if gain <= 0:
            return f"worse by {-gain:.4g}" if gain else "no better"
        if gain < self._rule.min_gain and not math.isclose(gain, self._rule.min_gain):
            return f"its gain of {gain:.4g} is below min_gain"
        return f"its gain of {gain:.4g} does not pay for the code it adds" if gain <= price else None

    def _level(self, number: int) -> float:
        """Where a version measures lately. It is measured again now and then, since machines drift."""
        version = self._known.versions[number]
        version.idle += 1
        if version.idle > _STALE:
            version.add(self._sampler.one(number))
        return _mean(version.values[-_RECENT:])

    def _gainful(self, candidate: _Candidate, rival: int, price: float) -> Verdict:
        other, level = self._known.versions[rival], self._level(rival)
        gain, bar = self._rule.gain(candidate.first, level), max(price, self._rule.min_gain)
        promising = gain > _SCREEN * other.noise or self._stands_out(candidate.first, other.values)
        if not promising or gain <= bar - other.noise:
            reason = self._shortfall(gain, price) or f"its gain of {gain:.4g} is within the noise"
            return Verdict(None, reason, rival, candidate.first, level, noise=other.noise)
        chance, verdict = self._next_chance(), Verdict(None, "", rival, candidate.first, level)
        while len(verdict.pairs) < _MOST_PAIRS:
            verdict = self._extended(candidate, verdict)
            gain, pairs = self._rule.gain(verdict.value, verdict.rival_value), len(verdict.pairs)
            fading = gain * pairs <= _HOPE * other.noise * (pairs - 1.5)
            if fading and not (pairs > 1 and self._pairs(verdict).is_apart):
                break
            if pairs < _FEWEST_PAIRS:
                continue
            verdict = self._weighed_for_luck(candidate, verdict)
            if self._is_one_draw(candidate, verdict, _ONE_DRAW):
                return verdict._replace(reason=_LUCKY)
            if self._pairs(verdict).doubt <= chance:
                gain = self._rule.gain(verdict.value, verdict.rival_value)
                short = self._shortfall(gain, price)
                return verdict._replace(reason=short) if short else _confirmed(verdict, gain)
        return verdict._replace(reason="its gain did not hold up in fresh measurements")

    def _simpler(self, candidate: _Candidate, anchor: int) -> Verdict:
        rule, best, exact = self._rule, self._known.versions[anchor], self._known.exact
        share = min(max(best.lines - candidate.lines, 0) * rule.line_cost, rule.max_loss)
        allowed = share * abs(best.value)
        level = best.value if exact else self._level(anchor)
        verdict = Verdict(None, "", anchor, candidate.first, level, noise=best.noise)
        if not exact and rule.gain(candidate.first, level) >= -allowed - 2 * best.noise:
            for _ in range(_SIMPLER_PAIRS):
                verdict = self._extended(candidate, verdict)
            verdict = self._weighed_for_luck(candidate, verdict)
            if self._is_one_draw(candidate, verdict, _ONE_DRAW):
                return verdict._replace(reason=_LUCKY)
        gain = rule.gain(verdict.value, verdict.rival_value)
        always_worse = verdict.pairs and all(
            rule.gain(ours, theirs) < -allowed for ours, _ in verdict.pairs for _, theirs in verdict.pairs
        )
        if gain < -allowed - best.noise or always_worse:
            return verdict._replace(reason=f"it has less code, but is {-gain:.4g} worse than the best")
        if (
            verdict.pairs
            and not self._shortfall(gain, 0)
            and self._pairs(verdict).doubt <= self._next_chance()
        ):
            return _confirmed(verdict, gain)
        if verdict.pairs and math.sqrt(self._pairs(verdict).own_variance) > _ERRATIC * best.noise:
            return verdict._replace(reason="it has less code, but varies too much to be called as good")
        return verdict._replace(basis="simpler", reason="as good as the best, with less code")

    def _extended(self, candidate: _Candidate, verdict: Verdict) -> Verdict:
        """With one more pair. Who goes first alternates, so that a drift favours neither."""
        other = self._known.versions[verdict.rival]
        if len(verdict.pairs) % 2:
            ours, theirs = self._sampler.pair(candidate.number, verdict.rival)
        else:
            theirs, ours = self._sampler.pair(verdict.rival, candidate.number)
        other.add(theirs)
        pairs = (*verdict.pairs, (ours, theirs))
        value, rival_value = map(_mean, map(list, zip(*pairs, strict=True)))
        return verdict._replace(value=value, rival_value=rival_value, pairs=pairs, noise=other.noise)

    def _next_chance(self) -> float:
        """What one look of the next test may risk. The shares of all tests add up to one."""
        self._known.tests += 1
        place = self._known.tests + _SHARES
        return FALSE_KEEPS * _SHARES / (place * (place - 1)) / _LOOKS

    def _pairs(self, verdict: Verdict) -> Pairs:
        sides = zip(*verdict.pairs, strict=True)
        ours, theirs = ([self._rule.gain(value, 0) for value in side] for side in sides)
        return Pairs(ours, theirs, self._known.versions[verdict.rival].spread)

    def _stands_out(self, value: float, others: list[float]) -> bool:
        """Whether it is far beyond the best of them. One stalled measurement among those changes nothing."""
        merits = [self._rule.gain(other, 0) for other in others]
        return self._rule.gain(value, 0) - max(merits) > _STANDS_OUT * (max(merits) - median(merits))

    def _is_one_draw(self, candidate: _Candidate, verdict: Verdict, luck: float) -> bool:
        """Whether it gives one value for every seed, where its rival varies, and gains under `luck` sd."""
        ours, theirs = map(set, zip(*verdict.pairs, strict=True))
        rounded = self._rule.timed and float(f"{candidate.first:.2g}") == candidate.first
        if rounded and 0 <= candidate.first < verdict.rival_value / 2:
            return False  # It is too fast for the digits that are printed.
        modest = self._rule.gain(verdict.value, verdict.rival_value) < luck * verdict.noise
        return ours == {candidate.first} and len(theirs) > 1 and modest

    def _weighed_for_luck(self, candidate: _Candidate, verdict: Verdict) -> Verdict:
        """With more pairs while a single draw is near its bar: a few may show only half of the noise."""
        while (
            len(verdict.pairs) < _MOST_PAIRS
            and self._is_one_draw(candidate, verdict, _ONE_DRAW * 3)
            and not self._is_one_draw(candidate, verdict, _ONE_DRAW * 0.7)
        ):
            verdict = self._extended(candidate, verdict)
        return verdict

    def _heir(self, candidate: _Candidate, parent: Version, verdict: Verdict) -> Version:
        """Noise often grows with the value, so the parent's is not handed down across a large gain."""
        values = [candidate.first, *(ours for ours, _ in verdict.pairs)]
        better = self._rule.gain(verdict.value, self._known.versions[parent.anchor].value) > 0
        anchor = candidate.number if better else parent.anchor
        total, degrees = parent.spread
        if not degrees or abs(verdict.value - parent.value) > _SAME_SCALE * abs(parent.value):
            return Version(candidate.lines, candidate.tokens, verdict.value, values, anchor)
        weight = min(degrees, _REMEMBERED // 2)
        inherited = (total * weight / degrees, weight)
        return Version(candidate.lines, candidate.tokens, verdict.value, values, anchor, inherited)


def set_best(known: KeepState, rule: KeepSettings, number: int) -> None:
    """The version has shipped, and is the one to beat."""
    known.best = number
    if rule.gain(known.versions[number].value, known.versions[known.record].value) > 0:
        known.record = number


_LUCKY = "it gives one value whatever the seed, which may be a lucky draw"


def _confirmed(verdict: Verdict, gain: float) -> Verdict:
    reason = f"better by {gain:.4g} in {len(verdict.pairs)} fresh pairs, with noise of {verdict.noise:.2g}"
    return verdict._replace(basis="confirmed", reason=reason)


def _mean(values: list[float]) -> float:
    return values[0] if len(set(values)) == 1 else fmean(values)
