"""The loop: begin a cycle, take it through its stages, and know when to stop."""

from collections.abc import Callable

from signoff._core.records import Finish
from signoff._core.text import count
from signoff._harden import confirming, coordinator, cycle_end, green, red, refactor, targets
from signoff._harden.records import CycleRecord, Stage, next_areas, tally
from signoff._harden.store import Ledger
from signoff._harden.tasks import BEFORE_SERIES, cycles_before_series, obey_stop
from signoff._journal import Journal
from signoff._step.baseline import require_baseline
from signoff._step.branch import bring_up_to_date, reconcile_done_tasks
from signoff._step.context import Workshop
from signoff._step.reports import Timebox
from signoff._step.ship import settle

QUIET_CYCLES = 2
_STAGES: dict[Stage, Callable[[Workshop, CycleRecord], object]] = {
    "red": red.search,
    "confirm": confirming.confirm,
    "coordinate": coordinator.strip,
    "green": green.mend,
    "refactor": refactor.simplify,
    "suite": cycle_end.close,
}
"""Each records the next stage when it is through."""


def enter(journal: Journal) -> bool:
    """After a run that ended `done`, cycles are counted anew. After any other, the count goes on."""
    last = journal.runs.last()
    if last and last.stop == "done":
        journal.remember(BEFORE_SERIES, str(len(Ledger(journal).cycles())))
    return False


def harden(shop: Workshop) -> Finish:
    ledger, timebox = Ledger(shop.journal), Timebox(shop)
    _recover(shop)
    while True:
        since = ledger.cycles()[cycles_before_series(shop) :]
        series = [cycle for cycle in since if not cycle.cut_short]
        if series and series[-1].stage != "ended":
            obey_stop(shop)
            _STAGES[series[-1].stage](shop, series[-1])
            shop.pulse.task(None)
            timebox.report_if_due()
        elif reason := _reason_to_stop(shop, series):
            return Finish("done", reason)
        else:
            _begin(shop)


def _recover(shop: Workshop) -> None:
    """Bring the journal in line with git, whatever a kill or the user has done to the branch."""
    journal, ledger = shop.journal, Ledger(shop.journal)
    unfinished = [cycle for cycle in ledger.cycles() if cycle.stage != "ended"]
    settle(journal, shop.repo)
    for cycle in unfinished:
        cycle_end.finish_rollback(shop, cycle)
    reconcile_done_tasks(shop)
    tip = shop.repo.tip()
    with journal.transaction():
        for cycle in unfinished:
            if not (tip and shop.repo.git.contains(tip, cycle.base)):
                cycle_end.abandon(shop, cycle)
        for shipment in journal.attempts.withdrawn():
            task = journal.board.get(shipment.receipt.task or "")
            journal.board.move(task.id, "dropped", task.reason)
            for flaw in (flaw for flaw in ledger.flaws() if flaw.id == task.id):
                ledger.put(flaw._with(state="skipped", reason=task.reason, discarded=True))


def _reason_to_stop(shop: Workshop, series: list[CycleRecord]) -> str | None:
    wanted, ledger = shop.config.harden.cycles, Ledger(shop.journal)
    if wanted and len(series) >= wanted:
        return f"{count(len(series), 'cycle')} complete"
    recent = [tally(ledger.flaws(cycle.number)).confirmed for cycle in series[-QUIET_CYCLES:]]
    return "two cycles found nothing new" if recent == [0] * QUIET_CYCLES else None


def _begin(shop: Workshop) -> None:
    journal, ledger = shop.journal, Ledger(shop.journal)
    bring_up_to_date(shop)
    base, earlier = shop.store.tip(), ledger.cycles()
    files = targets.product_files(shop, base)
    require_baseline(shop)
    suite = shop.settings(base).suite
    result = shop.bench.run(base, suite) if suite else None
    shortage = targets.shortage_of_tests(files, result)
    areas = next_areas(files, [cycle.area for cycle in earlier], shop.jobs)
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
        ledger.put_cycle(cycle)
        journal.log(
            "cycle", f"cycle {cycle.number}: red reads {len(cycle.area)} of {count(len(files), 'file')}"
        )
        if shortage:
            journal.log("note", f"{shortage}, so tests come first")
