"""Two runs with the same inputs, question against question."""

from collections.abc import Sequence
from typing import Literal

from signoff._core.errors import UsageError
from signoff._core.model import Frozen
from signoff._probes.records import Battery, Effect, Observation, ProbeName, ProbeRun, Subject, Tally
from signoff._probes.scoring import UNPROMPTED, pairs, tally
from signoff._probes.statistics import paired_effect

DROP_THAT_MATTERS = 0.2

Ruling = Literal["regression", "improvement", "no change found", "too small to tell"]


class Shift(Frozen):
    old: Tally
    new: Tally
    effect: Effect
    verdict: Ruling


class ProbeDiff(Frozen):
    old: Subject
    new: Subject
    regression: bool
    probes: dict[ProbeName, Shift]
    notes: tuple[str, ...]


def shifts(old: Sequence[Observation], new: Sequence[Observation]) -> dict[ProbeName, Shift]:
    names, found = dict.fromkeys(each.probe for each in old), {}
    for name in names:
        before, after = ([each for each in side if each.probe == name] for side in (old, new))
        effect = paired_effect(pairs(before, after, same_arm=True), tests=len(names))
        found[name] = Shift(old=tally(before), new=tally(after), effect=effect, verdict=_ruling(effect))
    return found


def _ruling(effect: Effect) -> Ruling:
    if effect.high < 0:
        return "regression"
    if effect.low > 0:
        return "improvement"
    return "too small to tell" if effect.low <= -DROP_THAT_MATTERS else "no change found"


def compare(old: ProbeRun, new: ProbeRun) -> ProbeDiff:
    _require_comparable(old, new)
    unordered = shifts(old.observations, new.observations)
    found = {name: unordered[name] for name in old.probes if name in unordered}
    notes = []
    if unsure := [name for name, shift in found.items() if shift.verdict == "too small to tell"]:
        notes.append(
            f"The sample is too small to rule out a drop of {DROP_THAT_MATTERS * 100:.0f} points in "
            f"{', '.join(unsure)}; run both with more --worlds."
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
            name for name in Battery.model_fields if getattr(old.battery, name) != getattr(new.battery, name)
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
