"""Prepares a candidate for evaluation by rebasing it onto the newest version of its line.

Many researchers may work at once, but only one experiment is evaluated at a time. So the keep rule sees one
sequence of tests, as it does with one job, and its bound on false keeps holds.
"""

import contextlib

from signoff._checks import prove
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import clip, summarize_list
from signoff._research.checks import admission_checks, predict_verdict, series_of
from signoff._research.context import ResearchContext
from signoff._research.keep_rule import BASELINE
from signoff._research.records import Experiment, task_of
from signoff._research.sampler import Crash
from signoff._step import failures

CONFLICT = "rebase"
_MAX_DIFF = 2400


def screen_ahead(research: ResearchContext, number: int, task: Task, attempt: Attempt) -> None:
    """Take the first measurement early, in parallel with other experiments. It needs no rival version."""
    experiment = research.records.experiment(number)
    tree, conflicts = _merge_with_line(research, experiment, attempt)
    if experiment.overtaken_by is not None and not conflicts:
        experiment, attempt = _rebase(research, experiment, attempt, tree)
    _screen(research, experiment, task, attempt)


def begin_evaluation(research: ResearchContext, number: int, task: Task, attempt: Attempt) -> None:
    """Rebase the candidate onto the branch's tip, and mark the experiment as being evaluated.

    The caller must hold `evaluation_lock`.
    """
    experiment, store = research.records.experiment(number), research.run.store
    assert attempt.candidate
    tree, conflicts = _merge_with_line(research, experiment, attempt)
    if conflicts and not _screen(research, experiment, task, attempt):
        return
    if (
        experiment.overtaken_by is None
        or predict_verdict(research, experiment, attempt.id, attempt.candidate) == "lost"
    ):
        # A candidate that lost to its own parent is not worth another agent call or measurement.
        _rebase(research, experiment._with(overtaken_by=None), attempt, store.tree(attempt.candidate))
    elif conflicts:
        _fail_with_conflict(research, experiment, attempt, conflicts)
        return
    else:
        _rebase(research, experiment, attempt, tree)
    research.records.set_in_evaluation(number)


def _fail_with_conflict(
    research: ResearchContext, experiment: Experiment, attempt: Attempt, conflicts: list[str]
) -> None:
    """Fail the attempt for a merge conflict. That is not a stall, so it does not count towards escalation."""
    assert attempt.candidate and experiment.overtaken_by is not None
    journal, parent = research.run.journal, research.kept_commits()[experiment.parent or BASELINE]
    finding = Finding(
        check=CONFLICT,
        outcome="fail",
        summary=(
            f"it conflicts with {task_of(experiment.overtaken_by)}, kept meanwhile, "
            f"in {summarize_list(conflicts)}"
        ),
        output=clip(research.run.store.diff(parent, attempt.candidate), _MAX_DIFF),
    )
    with journal.transaction():
        journal.attempts.report([finding], task=attempt.task, attempt=attempt.id)
        journal.attempts.update(attempt, stage="failed")


def set_parent(research: ResearchContext, number: int, head: int) -> Experiment:
    """Make `head` the experiment's parent. Its line may have moved on again already."""
    with research.run.journal.transaction():
        experiment = research.records.experiment(number)
        line_head = (
            experiment.parent if experiment.overtaken_by is None else experiment.overtaken_by
        ) or BASELINE
        experiment = experiment._with(
            parent=head,
            overtaken_by=None if line_head == head else line_head,
            mate=None if experiment.mate == head else experiment.mate,
        )
        research.records.write(experiment)
    return experiment


def _merge_with_line(
    research: ResearchContext, experiment: Experiment, attempt: Attempt
) -> tuple[str, list[str]]:
    """Merge the candidate with the newest version of its line. Returns the tree and the conflicting paths."""
    assert attempt.candidate
    store, kept = research.run.store, research.kept_commits()
    if experiment.overtaken_by is None:
        return store.tree(attempt.candidate), []
    parent = kept[experiment.parent or BASELINE]
    sides = (
        store.commit(store.tree(side), [parent])
        for side in (kept[experiment.overtaken_by], attempt.candidate)
    )
    return store.merge(*sides)


def _rebase(
    research: ResearchContext, experiment: Experiment, attempt: Attempt, tree: str
) -> tuple[Experiment, Attempt]:
    """Replace the candidate with one commit of `tree` on the branch's tip.

    If another version overtook the experiment, that version becomes its parent.
    """
    journal, store, head = research.run.journal, research.run.store, experiment.overtaken_by
    if (tip := store.tip()) == attempt.base and head is None:
        return experiment, attempt
    candidate = store.commit(tree, [tip])
    store.set_refs({f"rebased/{attempt.id}": candidate})
    patch = store.patch_hash(tip, candidate) if tree != store.tree(tip) else ""
    with journal.transaction():
        if head is not None:
            experiment = set_parent(research, experiment.number, head)
            journal.log("branch", f"moved onto {task_of(head)}, to be measured there", attempt.task)
        return experiment, journal.attempts.update(attempt, base=tip, candidate=candidate, patch=patch)


def _screen(research: ResearchContext, experiment: Experiment, task: Task, attempt: Attempt) -> bool:
    """Run the admission checks and take the first measurement.

    Returns False if a check fails, which ends the attempt.
    """
    assert attempt.candidate
    run, number = research.run, experiment.number
    context = run.check_context(run.journal.board.contract(task), attempt.base, attempt.candidate, task)
    if not prove(
        context,
        admission_checks(research, experiment.number, attempt.id),
        lambda name: run.monitor.stage(f"checking: {name}"),
    ):
        failures.fail(run, task, attempt, context.findings)
        return False
    series = series_of(research, attempt.id, attempt.candidate)
    if research.records.sample(series, 0) is None:
        with research.sampler(series, {number: attempt.candidate}) as sampler, contextlib.suppress(Crash):
            sampler.one(number)
    return True
