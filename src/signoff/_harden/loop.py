"""The harden loop: begins a cycle, runs its steps in order, and decides when to stop."""

from collections.abc import Callable

from signoff._core.records import Finish
from signoff._core.text import plural
from signoff._harden import confirming, coordinator, cycle_end, green, red, refactor, targets
from signoff._harden.records import CycleRecord, Stage, next_areas, tally
from signoff._harden.store import HardenStore
from signoff._harden.tasks import BEFORE_SERIES, cycles_before_series, halt_if_stop_requested
from signoff._journal import Journal
from signoff._step.baseline import require_baseline
from signoff._step.branch import bring_up_to_date, reconcile_done_tasks
from signoff._step.context import RunContext
from signoff._step.ship import reconcile

QUIET_CYCLES = 2
"""The loop stops after this many cycles in a row with no confirmed flaw."""
_STAGES: dict[Stage, Callable[[RunContext, CycleRecord], object]] = {
    "red": red.search,
    "confirm": confirming.confirm,
    "coordinate": coordinator.remove_hints,
    "green": green.fix,
    "refactor": refactor.simplify,
    "suite": cycle_end.close,
}
"""The function for each value of `Cycle.stage`. Each one stores the next value when it is done."""


def enter(journal: Journal) -> bool:
    """Restart the count of cycles if the last run ended `done`. Returns False: the budget is not reset."""
    last = journal.runs.last()
    if last and last.stop == "done":
        journal.set_meta(BEFORE_SERIES, str(len(HardenStore(journal).cycles())))
    return False


def harden(run: RunContext) -> Finish:
    records = HardenStore(run.journal)
    _recover(run)
    while True:
        since = records.cycles()[cycles_before_series(run) :]
        series = [cycle for cycle in since if not cycle.cut_short]
        if series and series[-1].stage != "ended":
            halt_if_stop_requested(run)
            _STAGES[series[-1].stage](run, series[-1])
            run.monitor.task(None)
            run.periodic_report.report_if_due()
        elif reason := _reason_to_stop(run, series):
            return Finish("done", reason)
        else:
            _begin(run)


def _recover(run: RunContext) -> None:
    """Bring the journal in line with git, whatever a kill or the user has done to the branch."""
    journal, records = run.journal, HardenStore(run.journal)
    unfinished = [cycle for cycle in records.cycles() if cycle.stage != "ended"]
    reconcile(journal, run.repo)
    for cycle in unfinished:
        cycle_end.finish_rollback(run, cycle)
    reconcile_done_tasks(run)
    tip = run.repo.tip()
    with journal.transaction():
        for cycle in unfinished:
            if not (tip and run.repo.git.contains(tip, cycle.base)):
                cycle_end.abandon(run, cycle)
        _drop_lost_fixes(run)


def _drop_lost_fixes(run: RunContext) -> None:
    """Drop the tasks whose commits have left the branch, so that their flaws can be found again."""
    journal, records = run.journal, HardenStore(run.journal)
    with journal.transaction():
        for decided in journal.attempts.withdrawn():
            task = journal.board.get(decided.receipt.task or "")
            journal.board.move(task.id, "dropped", task.reason)
            for flaw in (flaw for flaw in records.flaws() if flaw.id == task.id):
                records.put(flaw._with(state="skipped", reason=task.reason, discarded=True))


def _reason_to_stop(run: RunContext, series: list[CycleRecord]) -> str | None:
    wanted, records = run.config.harden.cycles, HardenStore(run.journal)
    if wanted and len(series) >= wanted:
        return f"{plural(len(series), 'cycle')} complete"
    recent = [tally(records.flaws(cycle.number)).confirmed for cycle in series[-QUIET_CYCLES:]]
    return "two cycles found nothing new" if recent == [0] * QUIET_CYCLES else None


def _begin(run: RunContext) -> None:
    journal, records = run.journal, HardenStore(run.journal)
    bring_up_to_date(run)
    for task in journal.board.open():  # A fix that does not pass on the user's rewritten history.
        if any(attempt.stage == "shipped" for attempt in journal.attempts.of(task.id)):
            journal.board.move(task.id, "blocked", task.reason)
    _drop_lost_fixes(run)
    base, earlier = run.store.tip(), records.cycles()
    files = targets.product_files(run, base)
    require_baseline(run)
    suite = run.settings(base).suite
    result = run.runner.run(base, suite) if suite else None
    shortage = targets.shortage_of_tests(files, result)
    areas = next_areas(files, [cycle.area for cycle in earlier], run.jobs)
    cycle = CycleRecord(
        number=len(earlier) + 1,
        base=base,
        area=tuple(path for area in areas for path in area),
        shares=tuple(map(len, areas)),
        tests_first=bool(shortage),
        suite_passed=bool(result and result.passed),
        failing=tuple(sorted(result.failing)) if result else (),
    )
    with journal.transaction():
        records.put_cycle(cycle)
        journal.log(
            "cycle", f"cycle {cycle.number}: red reads {len(cycle.area)} of {plural(len(files), 'file')}"
        )
        if shortage:
            journal.log("note", f"{shortage}, so tests come first")
