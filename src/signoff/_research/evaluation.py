"""Many may think at once, but one is judged at a time, on the version that leads its line by then.

So the referee sees one sequence of tests, as it does with one job, and its bound on false keeps holds.
"""

import contextlib

from signoff._checks import prove
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import clip, some
from signoff._research.checks import admission, outlook, series_of
from signoff._research.context import Lab
from signoff._research.keep_rule import BASELINE
from signoff._research.records import Experiment, task_of
from signoff._research.sampler import Crash
from signoff._step import failures

CONFLICT = "rebase"
_MAX_DIFF = 2400


def screen_ahead(lab: Lab, number: int, task: Task, attempt: Attempt) -> None:
    """Take the first measurement, which needs no rival, while others are judged or screened."""
    experiment = lab.notebook.experiment(number)
    tree, conflicts = _on_its_line(lab, experiment, attempt)
    if experiment.overtaken_by is not None and not conflicts:
        experiment, attempt = _move(lab, experiment, attempt, tree)
    _screen(lab, experiment, task, attempt)


def call_up(lab: Lab, number: int, task: Task, attempt: Attempt) -> None:
    """Put the candidate on the branch's tip, and on trial. The court must be held."""
    experiment, store = lab.notebook.experiment(number), lab.shop.store
    assert attempt.candidate
    tree, conflicts = _on_its_line(lab, experiment, attempt)
    if conflicts and not _screen(lab, experiment, task, attempt):
        return
    if experiment.overtaken_by is None or outlook(lab, experiment, attempt.id, attempt.candidate) == "lost":
        # One that lost to its own parent is not worth a second call or measurement.
        _move(lab, experiment._with(overtaken_by=None), attempt, store.tree(attempt.candidate))
    elif conflicts:
        _send_back(lab, experiment, attempt, conflicts)
        return
    else:
        _move(lab, experiment, attempt, tree)
    lab.notebook.set_on_trial(number)


def _send_back(lab: Lab, experiment: Experiment, attempt: Attempt, conflicts: list[str]) -> None:
    """A conflict is no stall, so the ladder hears nothing of it."""
    assert attempt.candidate and experiment.overtaken_by is not None
    journal, parent = lab.shop.journal, lab.kept_commits()[experiment.parent or BASELINE]
    finding = Finding(
        check=CONFLICT,
        outcome="fail",
        summary=f"it conflicts with {task_of(experiment.overtaken_by)}, kept meanwhile, in {some(conflicts)}",
        output=clip(lab.shop.store.diff(parent, attempt.candidate), _MAX_DIFF),
    )
    with journal.transaction():
        journal.attempts.report([finding], task=attempt.task, attempt=attempt.id)
        journal.attempts.update(attempt, stage="failed")


def follow(lab: Lab, number: int, head: int) -> Experiment:
    """Make `head` the experiment's parent. Its line may have moved on again already."""
    with lab.shop.journal.transaction():
        now = lab.notebook.experiment(number)
        ahead = (now.parent if now.overtaken_by is None else now.overtaken_by) or BASELINE
        now = now._with(
            parent=head,
            overtaken_by=None if ahead == head else ahead,
            mate=None if now.mate == head else now.mate,
        )
        lab.notebook.write(now)
    return now


def _on_its_line(lab: Lab, experiment: Experiment, attempt: Attempt) -> tuple[str, list[str]]:
    """The files that the idea makes of its line's present version, and those that conflict."""
    assert attempt.candidate
    store, kept = lab.shop.store, lab.kept_commits()
    if experiment.overtaken_by is None:
        return store.tree(attempt.candidate), []
    parent = kept[experiment.parent or BASELINE]
    sides = (
        store.commit(store.tree(side), [parent])
        for side in (kept[experiment.overtaken_by], attempt.candidate)
    )
    return store.merge(*sides)


def _move(lab: Lab, experiment: Experiment, attempt: Attempt, tree: str) -> tuple[Experiment, Attempt]:
    """Make the candidate these files, as one commit on the tip, and a child of what overtook it."""
    journal, store, head = lab.shop.journal, lab.shop.store, experiment.overtaken_by
    if (tip := store.tip()) == attempt.base and head is None:
        return experiment, attempt
    candidate = store.commit(tree, [tip])
    store.pin(f"rebased/{attempt.id}", candidate)
    patch = store.patch_hash(tip, candidate) if tree != store.tree(tip) else ""
    with journal.transaction():
        if head is not None:
            experiment = follow(lab, experiment.number, head)
            journal.log("branch", f"moved onto {task_of(head)}, to be measured there", attempt.task)
        return experiment, journal.attempts.update(attempt, base=tip, candidate=candidate, patch=patch)


def _screen(lab: Lab, experiment: Experiment, task: Task, attempt: Attempt) -> bool:
    """False if it is refused unmeasured, which ends the attempt."""
    assert attempt.candidate
    shop, number = lab.shop, experiment.number
    case = shop.case(shop.journal.board.contract(task), attempt.base, attempt.candidate, task)
    if not prove(
        case, admission(lab, experiment, attempt.id), lambda name: shop.pulse.stage(f"checking: {name}")
    ):
        failures.fail(shop, task, attempt, case.findings)
        return False
    series = series_of(lab, attempt.id, attempt.candidate)
    if lab.notebook.reading(series, 0) is None:
        with lab.scales(series, {number: attempt.candidate}) as scales, contextlib.suppress(Crash):
            scales.one(number)
    return True
