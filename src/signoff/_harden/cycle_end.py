"""The end of a cycle: the full suite once more, a rollback if it fails, and a summary."""

from signoff._core.errors import Halt
from signoff._core.records import Task
from signoff._core.results import Result
from signoff._core.text import plural
from signoff._harden.records import CycleRecord, counts_in_words, tally
from signoff._harden.refactor import PREFIX
from signoff._harden.store import HardenStore
from signoff._step.context import RunContext
from signoff._step.ship import wait_for_branch


def close(run: RunContext, cycle: CycleRecord) -> None:
    """Run the suite, roll back commits while it is worse than at the base, and end the cycle.

    The newest commit is rolled back first, so refactor's go before green's, and every remaining receipt stays
    true.
    """
    while (result := _run_suite(run, cycle)) and _is_worse(cycle, result):
        tip = run.store.tip()
        newest = next((task for task in _shipped(run, cycle) if task.commit == tip), None)
        if newest is None:
            raise _give_up(run, cycle, result)
        cycle = _roll_back(run, cycle, newest, result)
    _end(run, cycle, result.summary if result else "there is none")


def _give_up(run: RunContext, cycle: CycleRecord, result: Result) -> Halt:
    """End the cycle when rolling back did not help.

    The fixes that were rolled back are not the cause, so their flaws may be found and fixed again.
    """
    records, at_base = HardenStore(run.journal), run.store.tip() == cycle.base
    with run.journal.transaction():
        for flaw in records.flaws(cycle.number):
            if flaw.id in cycle.rolled_back:
                records.put(flaw._with(discarded=True))
        _end(run, cycle._with(cut_short=True), result.summary)
    cause = "with all of the cycle's work rolled back" if at_base else "on a commit that is not signoff's"
    return Halt("error", f"the suite fails {cause}: {result.summary}")


def _run_suite(run: RunContext, cycle: CycleRecord) -> Result | None:
    """Run the full suite on the tip, uncached. A failure counts only if a second run fails too."""
    run.monitor.stage("the full suite")
    tip = run.store.tip()
    if not (suite := run.settings(tip).suite):
        return None
    result = run.runner.run(tip, suite)
    return run.runner.run(tip, suite) if _is_worse(cycle, result) else result


def _is_worse(cycle: CycleRecord, result: Result) -> bool:
    if cycle.suite_passed:
        return not result.passed
    known = {test.partition("[")[0] for test in cycle.failing}
    return bool(known and result.error) or any(test.partition("[")[0] not in known for test in result.failing)


def _shipped(run: RunContext, cycle: CycleRecord) -> list[Task]:
    fixes = {flaw.id for flaw in HardenStore(run.journal).flaws(cycle.number)}
    done = (task for task in run.journal.board.all() if task.status == "done")
    return [task for task in done if task.id in fixes or task.id.startswith(f"{PREFIX}{cycle.number}.")]


def _roll_back(run: RunContext, cycle: CycleRecord, task: Task, result: Result) -> CycleRecord:
    """Journal the decision, then move the branch."""
    assert task.commit
    journal, records = run.journal, HardenStore(run.journal)
    reason = (
        f"{task.commit[:10]} was rolled back, since the suite failed at the cycle's end: {result.summary}"
    )
    with journal.transaction():
        journal.board.withdraw(task.id, "it is being rolled back")
        journal.board.move(task.id, "dropped", reason)
        for flaw in records.flaws(cycle.number):
            if flaw.id == task.id:
                records.put(flaw._with(state="skipped", reason=reason))
        cycle = records.put_cycle(cycle._with(undoing=task.commit, rolled_back=(*cycle.rolled_back, task.id)))
    finish_rollback(run, cycle)
    return cycle


def finish_rollback(run: RunContext, cycle: CycleRecord) -> None:
    """Move the branch back by one commit if its tip is the commit that is being rolled back."""
    if cycle.undoing and run.repo.tip() == cycle.undoing:
        wait_for_branch(run)
        run.repo.move_branch(run.repo.git("rev-parse", f"{cycle.undoing}^"), expected=cycle.undoing)


def abandon(run: RunContext, cycle: CycleRecord) -> None:
    """End a cycle whose branch was deleted or rewritten."""
    records, board = HardenStore(run.journal), run.journal.board
    reason = f"{run.repo.branch} was deleted or rewritten"
    for task in board.open():
        board.move(task.id, "dropped", reason)
    for flaw in records.flaws(cycle.number):
        if flaw.state in ("reported", "confirmed"):
            state = "skipped" if flaw.state == "confirmed" else "unconfirmed"
            records.put(flaw._with(state=state, reason=reason, discarded=True))
    _end(run, cycle._with(cut_short=True), f"not run, since {reason}")


def _end(run: RunContext, cycle: CycleRecord, suite: str) -> None:
    records = HardenStore(run.journal)
    simplified = sum(task.id.startswith(PREFIX) for task in _shipped(run, cycle))
    parts = [counts_in_words(tally(records.flaws(cycle.number))), plural(simplified, "simplification")]
    if cycle.duplicates:
        parts.append(f"{plural(cycle.duplicates, 'duplicate')} left out")
    if cycle.rolled_back:
        parts.append(f"rolled back: {', '.join(cycle.rolled_back)}")
    summary = "; ".join([*parts, f"suite: {suite}"])
    with run.journal.transaction():
        records.put_cycle(cycle._with(stage="ended", summary=summary))
        run.journal.log("report", f"cycle {cycle.number}: {summary}")
