"""Compares two runs with the same inputs, question by question."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from signoff._core.errors import UsageError
from signoff._core.model import Frozen
from signoff._probes.records import (
    ARMS,
    Effect,
    Observation,
    ProbeBattery,
    ProbeName,
    ProbeRun,
    Subject,
    Tally,
)
from signoff._probes.scoring import UNPROMPTED, pairs, tally
from signoff._probes.statistics import many_rose, paired_effect

DROP_THAT_MATTERS = 0.2
"""The smallest fall in the pass rate that a sample must rule out to count as large enough."""

DiffVerdict = Literal["regression", "improvement", "no change found", "too small to tell"]


class ProbeChange(Frozen):
    """How one probe's results changed from the old run to the new."""

    old: Tally
    new: Tally
    effect: Effect
    verdict: DiffVerdict


class ProbeDiff(Frozen):
    old: Subject
    new: Subject
    regression: bool
    probes: dict[ProbeName, ProbeChange]
    notes: tuple[str, ...]


def shifts(old: Sequence[Observation], new: Sequence[Observation]) -> dict[ProbeName, ProbeChange]:
    names, found = dict.fromkeys(each.probe for each in old), {}
    for name in names:
        before, after = ([each for each in side if each.probe == name] for side in (old, new))
        effect = paired_effect(pairs(before, after, same_arm=True), tests=len(names))
        verdict = _verdict(effect, _by_conversation(before, after), len(names))
        found[name] = ProbeChange(old=tally(before), new=tally(after), effect=effect, verdict=verdict)
    return found


def _by_conversation(old: Sequence[Observation], new: Sequence[Observation]) -> list[float]:
    """Returns the mean change for each arm of each world."""
    arms = ([[each for each in side if each.arm == arm] for side in (old, new)] for arm in ARMS)
    return [fmean(world) for before, after in arms for world in pairs(before, after, same_arm=True)]


def _verdict(effect: Effect, changes: Sequence[float], tests: int) -> DiffVerdict:
    if effect.high < 0 or many_rose([-change for change in changes], tests):
        return "regression"
    if effect.low > 0 or many_rose(changes, tests):
        return "improvement"
    return "too small to tell" if effect.low <= -DROP_THAT_MATTERS else "no change found"


def compare(old: ProbeRun, new: ProbeRun) -> ProbeDiff:
    _require_comparable(old, new)
    unordered = shifts(old.observations, new.observations)
    found = {name: unordered[name] for name in old.probes if name in unordered}
    notes = []
    if unsure := [name for name, shift in found.items() if shift.verdict == "too small to tell"]:
        worlds = max(ProbeBattery().worlds, min(2 * new.battery.worlds, 200))
        notes.append(
            f"The sample is too small to tell in {', '.join(unsure)}: neither a drop of "
            f"{DROP_THAT_MATTERS * 100:.0f} points or more nor no change is ruled out. "
            f"Run both with more --worlds, such as {worlds}."
        )
    changed = [name for name, shift in found.items() if shift.verdict in ("regression", "improvement")]
    if imprecise := [name for name in changed if found[name].effect.low <= 0 <= found[name].effect.high]:
        notes.append(
            f"In {', '.join(imprecise)}, more conversations moved by over 50 points than chance explains. "
            "The worlds are too few to say by how much, so the interval and p say little."
        )
    for side, run in (("old", old), ("new", new)):
        if failed := sum(bool(each.fault) for dialogue in run.dialogues for each in dialogue.exchanges):
            notes.append(
                f"{failed:,} calls of the {side} run failed, and are no passes; run it again to retry them."
            )
    if (old.subject.reply_tokens, old.subject.temperature) != (
        new.subject.reply_tokens,
        new.subject.temperature,
    ):
        notes.append("The runs differ in reply_tokens or --temperature.")
    regression = any(shift.verdict == "regression" for shift in found.values())
    return ProbeDiff(
        old=old.subject, new=new.subject, regression=regression, probes=found, notes=tuple(notes)
    )


def _require_comparable(old: ProbeRun, new: ProbeRun) -> None:
    for side, run in (("old", old), ("new", new)):
        if run.stop != "done":
            raise UsageError(f"the {side} run is unfinished ({run.reason}); the same `probe run` resumes it")
    if old.inputs != new.inputs:
        differing = [
            name
            for name in ProbeBattery.model_fields
            if getattr(old.battery, name) != getattr(new.battery, name)
        ]
        cause = ", ".join(differing) or "the text of a pack, or the version of signoff"
        raise UsageError(f"the runs had different inputs, so they cannot be compared: they differ in {cause}")
    if (old.scorer, old.judge) != (new.scorer, new.judge):
        raise UsageError(
            "the runs were scored by different judges or versions of signoff. Repeat each `probe run` "
            "with the same --judge, or none: that scores the stored replies again without calling the model"
        )
    asked = [
        {(o.probe, o.exchange) for o in run.observations if o.variant != UNPROMPTED} for run in (old, new)
    ]
    if asked[0] != asked[1] or not asked[0]:
        raise UsageError("the runs do not hold the same questions, so one of the files was edited")
