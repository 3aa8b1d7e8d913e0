"""The end of a cycle: the full suite once more, a rollback if it fails, and a summary."""

from signoff._core.errors import Halt
from signoff._core.records import Task
from signoff._core.results import Result
from signoff._core.text import count
from signoff._harden.records import CycleRecord, counts_in_words, tally
from signoff._harden.refactor import PREFIX
from signoff._harden.store import Ledger
from signoff._step.context import Workshop
from signoff._step.ship import wait_for_branch


def close(shop: Workshop, cycle: CycleRecord) -> None:
    """Commits go newest first, so refactor's go before green's, and every receipt stays true."""
    while (result := _suite(shop, cycle)) and _is_worse(cycle, result):
        tip = shop.store.tip()
        newest = next((task for task in _shipped(shop, cycle) if task.commit == tip), None)
        if newest is None:
            raise _give_up(shop, cycle, result)
        cycle = _roll_back(shop, cycle, newest, result)
    _end(shop, cycle, result.summary if result else "there is none")


def _give_up(shop: Workshop, cycle: CycleRecord, result: Result) -> Halt:
    """The rollback did not help, so what it took is not to blame, and may be found and fixed again."""
    ledger, at_base = Ledger(shop.journal), shop.store.tip() == cycle.base
    with shop.journal.transaction():
        for flaw in ledger.flaws(cycle.number):
            if flaw.id in cycle.rolled_back:
                ledger.put(flaw._with(discarded=True))
        _end(shop, cycle._with(cut_short=True), result.summary)
    cause = "with all of the cycle's work rolled back" if at_base else "on a commit that is not signoff's"
    return Halt("error", f"the suite fails {cause}: {result.summary}")


def _suite(shop: Workshop, cycle: CycleRecord) -> Result | None:
    """An uncached run. A failure counts only if it comes twice."""
    shop.pulse.stage("the full suite")
    tip = shop.store.tip()
    if not (suite := shop.settings(tip).suite):
        return None
    result = shop.bench.run(tip, suite)
    return shop.bench.run(tip, suite) if _is_worse(cycle, result) else result


def _is_worse(cycle: CycleRecord, result: Result) -> bool:
    if cycle.suite_passed:
        return not result.passed
    known = {test.partition("[")[0] for test in cycle.failing}
    return bool(known and result.trouble) or any(
        test.partition("[")[0] not in known for test in result.failing
    )


def _shipped(shop: Workshop, cycle: CycleRecord) -> list[Task]:
    fixes = {flaw.id for flaw in Ledger(shop.journal).flaws(cycle.number)}
    done = (task for task in shop.journal.board.all() if task.status == "done")
    return [task for task in done if task.id in fixes or task.id.startswith(f"{PREFIX}{cycle.number}.")]


def _roll_back(shop: Workshop, cycle: CycleRecord, task: Task, result: Result) -> CycleRecord:
    """Journal the decision, then move the branch."""
    assert task.commit
    journal, ledger = shop.journal, Ledger(shop.journal)
    reason = (
        f"{task.commit[:10]} was rolled back, since the suite failed at the cycle's end: {result.summary}"
    )
    with journal.transaction():
        journal.board.withdraw(task.id, "it is being rolled back")
        journal.board.move(task.id, "dropped", reason)
        for flaw in ledger.flaws(cycle.number):
            if flaw.id == task.id:
                ledger.put(flaw._with(state="skipped", reason=reason))
        cycle = ledger.put_cycle(cycle._with(undoing=task.commit, rolled_back=(*cycle.rolled_back, task.id)))
    finish_rollback(shop, cycle)
    return cycle


def finish_rollback(shop: Workshop, cycle: CycleRecord) -> None:
    if cycle.undoing and shop.repo.tip() == cycle.undoing:
        wait_for_branch(shop)
        shop.repo.move_branch(shop.repo.git("rev-parse", f"{cycle.undoing}^"), expected=cycle.undoing)


def abandon(shop: Workshop, cycle: CycleRecord) -> None:
    """End a cycle whose branch was deleted or rewritten."""
    ledger, board = Ledger(shop.journal), shop.journal.board
    reason = f"{shop.repo.branch} was deleted or rewritten"
    for task in board.open():
        board.move(task.id, "dropped", reason)
    for flaw in ledger.flaws(cycle.number):
        if flaw.state in ("reported", "confirmed"):
            state = "skipped" if flaw.state == "confirmed" else "unconfirmed"
            ledger.put(flaw._with(state=state, reason=reason, discarded=True))
    _end(shop, cycle._with(cut_short=True), f"not run, since {reason}")


def _end(shop: Workshop, cycle: CycleRecord, suite: str) -> None:
    ledger = Ledger(shop.journal)
    simplified = sum(task.id.startswith(PREFIX) for task in _shipped(shop, cycle))
    parts = [counts_in_words(tally(ledger.flaws(cycle.number))), count(simplified, "simplification")]
    if cycle.duplicates:
        parts.append(f"{count(cycle.duplicates, 'duplicate')} left out")
    if cycle.rolled_back:
        parts.append(f"rolled back: {', '.join(cycle.rolled_back)}")
    summary = "; ".join([*parts, f"suite: {suite}"])
    with shop.journal.transaction():
        ledger.put_cycle(cycle._with(stage="ended", summary=summary))
        shop.journal.log("report", f"cycle {cycle.number}: {summary}")
