"""What a candidate must get past: its bounds, the guards, and then the scales."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from signoff._checks import chosen, criteria
from signoff._checks.context import Case, Check, caveat
from signoff._core.contract import Contract, Criterion
from signoff._core.receipt import Measured
from signoff._core.records import Finding
from signoff._core.text import some
from signoff._research.baseline import require_champion
from signoff._research.context import Lab
from signoff._research.keep_rule import BASELINE, Knowledge, Referee, Scales, Verdict
from signoff._research.records import Experiment, brings_chance, task_of
from signoff._research.sampler import Crash
from signoff._research.store import Trial


def contract_for(lab: Lab, number: int) -> Contract:
    study = lab.study
    return Contract(
        title=f"Experiment {number}",
        criteria=(
            Criterion(text=f"{study.metric} is measured within the time budget", command=study.measure),
            *(Criterion(text="A guard stays green", command=command) for command in lab.settings.guard),
        ),
        scope=study.edit,
    )


def checks_for(lab: Lab, experiment: Experiment, attempt: int) -> dict[str, Check]:
    return admission(lab, experiment, attempt) | {"measure": partial(_measure, lab, experiment, attempt)}


def admission(lab: Lab, experiment: Experiment, attempt: int) -> dict[str, Check]:
    """What must pass before anything is measured."""
    return {
        "novelty": partial(_novelty, lab, experiment, attempt),
        "edit": partial(only_edits, lab.may_edit),
        **chosen("scope", "hygiene"),
        "guards": guards,
        **chosen("quick", "suite"),
    }


def only_edits(may_edit: Callable[[str], bool], case: Case) -> Iterator[Finding]:
    if outside := sorted(path for path in case.change.paths if not may_edit(path)):
        yield Finding(check="edit", outcome="fail", summary=f"it changes what it may not: {some(outside)}")


def guards(case: Case) -> Iterator[Finding]:
    """Every criterion but the first, which is the measure command."""
    guarded = replace(case, contract=case.contract._with(criteria=case.contract.criteria[1:]))
    for finding in criteria.visible(guarded):
        yield finding._with(summary=f"the guard `{finding.command}`: {finding.summary}")


def _identity(lab: Lab, experiment: Experiment, candidate: str) -> dict[str, str]:
    store, parent = lab.shop.store, lab.kept_commits()[experiment.parent or BASELINE]
    return {"tree": store.tree(candidate), "patch": store.patch_hash(parent, candidate)}


def _novelty(lab: Lab, experiment: Experiment, attempt: int, case: Case) -> Iterator[Finding]:
    if lab.notebook.trial(attempt):
        return
    store, kept = lab.shop.store, lab.kept_commits()
    identity = _identity(lab, experiment, case.candidate)
    if identity["tree"] == store.tree(kept[experiment.parent or BASELINE]):
        summary = "it changes nothing"
    elif identity["tree"] == store.tree(kept[BASELINE]):
        summary = "it repeats the baseline, and is not measured again"
    elif earlier := lab.notebook.repeated(**identity):
        what = "the version that crashed" if earlier.number == experiment.number else task_of(earlier.number)
        summary = f"it repeats {what}, and is not measured again"
    else:
        return
    yield Finding(check="novelty", outcome="fail", summary=summary)


def _measure(lab: Lab, experiment: Experiment, attempt: int, case: Case) -> Iterator[Finding]:
    require_champion(lab)
    trial = lab.notebook.trial(attempt) or _try(lab, experiment, attempt, case.candidate)
    result = trial.experiment
    value = "" if result.value is None else f"{lab.study.metric} {result.value:.6g}: "
    yield Finding(
        check="measure",
        outcome="pass" if trial.measured else "error" if result.status == "crash" else "fail",
        summary=value + result.reason,
        command=lab.study.measure,
        output=trial.output,
    )
    if trial.measured:
        yield from (caveat("measure", warning) for warning in lab.notebook.warnings())


def series_of(lab: Lab, attempt: int, candidate: str) -> str:
    """What was measured before a rebase says nothing of what it has made."""
    return f"attempt {attempt} {lab.shop.store.tree(candidate)[:12]}"


class _Unsettled(Exception):
    """The verdict needs more than the screening."""


class _Screening:
    """Scales that hold one value."""

    def __init__(self, value: float) -> None:
        self._values = [value]

    def one(self, version: int) -> float:
        if not self._values:
            raise _Unsettled
        return self._values.pop()

    def pair(self, first: int, second: int) -> tuple[float, float]:
        raise _Unsettled


def outlook(lab: Lab, experiment: Experiment, attempt: int, candidate: str) -> Literal["lost", "won", "open"]:
    """What the first measurement alone comes to, if it has been taken. This decides and stores nothing."""
    first = lab.notebook.reading(series_of(lab, attempt, candidate), 0)
    if first is None or first.value is None:
        return "lost" if first else "open"
    try:
        verdict, _ = _judge(lab, experiment, candidate, lab.notebook.knowledge(), _Screening(first.value))
    except _Unsettled:
        return "open"
    return "won" if verdict.basis else "lost"


def _judge(
    lab: Lab, experiment: Experiment, candidate: str, known: Knowledge, scales: Scales
) -> tuple[Verdict, Verdict | None]:
    parent, (lines, tokens) = experiment.parent or BASELINE, lab.size(candidate)
    may_vary = brings_chance(lab.shop.store.diff(lab.kept_commits()[parent], candidate))
    referee = Referee(lab.rule, known, scales)
    return referee.judge(experiment.number, lines, parent, tokens=tokens, may_vary=may_vary)


def _try(lab: Lab, experiment: Experiment, attempt: int, candidate: str) -> Trial:
    number, known = experiment.number, lab.notebook.knowledge()
    commits = lab.kept_commits() | {number: candidate}
    experiment = experiment._with(commit=candidate, lines=lab.size(candidate)[0])
    identity = _identity(lab, experiment, candidate)
    settled = outlook(lab, experiment, attempt, candidate) != "open"
    with lab.scales(series_of(lab, attempt, candidate), commits, replay=settled) as scales:
        try:
            verdict, final = _judge(lab, experiment, candidate, known, scales)
        except Crash as crash:
            outcome = experiment._with(status="crash", reason=str(crash))
            output, measured = crash.output, None
            if crash.version != number:
                # That says nothing of the candidate, which may be tried again.
                reason = f"its rival {task_of(crash.version)} could not be measured: {crash}"
                outcome = experiment._with(status="discard", reason=reason)
                identity = dict.fromkeys(identity, "")
        else:
            measured = _measured(lab, final, commits[final.rival]) if final else None
            outcome, output = _outcome(lab, experiment, verdict, final), ""
            outcome = outcome._with(memory_gb=scales.peak(number))
    trial = Trial(experiment=outcome._with(measurements=len(scales.taken)), measured=measured, output=output)
    with lab.shop.journal.transaction():
        lab.notebook.add_trial(attempt, trial, **identity)
        lab.notebook.learn(known)
    return trial


def _outcome(lab: Lab, experiment: Experiment, verdict: Verdict, final: Verdict | None) -> Experiment:
    behind = f"; kept on line {experiment.line}, but not the best" if final and not final.basis else ""
    decisive = final if final and final.basis else verdict
    return experiment._with(
        status="keep" if verdict.basis else "discard",
        basis=decisive.basis,
        reason=decisive.reason + behind,
        value=decisive.value,
        noise=None if lab.rule.keep == "greedy" else decisive.noise,
    )


def _measured(lab: Lab, verdict: Verdict, against: str) -> Measured | None:
    if verdict.basis is None:
        return None
    return Measured(
        command=lab.study.measure,
        metric=lab.study.metric,
        goal=lab.study.goal,
        edit=lab.study.edit,
        seconds=lab.seconds,
        basis=verdict.basis,
        value=verdict.value,
        against=against,
        against_value=verdict.rival_value,
        pairs=len(verdict.pairs),
        noise=verdict.noise,
    )
