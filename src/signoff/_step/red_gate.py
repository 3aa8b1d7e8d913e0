"""Nothing is dispatched unless one of its checks fails first."""

from signoff._checks import red
from signoff._checks.case import Case
from signoff._core.contract import Contract
from signoff._core.records import Task
from signoff._step import desktop, setback
from signoff._step.confirm import finish_without_work, holds_already
from signoff._step.workshop import Workshop


def red_gate(shop: Workshop, task: Task, contract: Contract) -> bool:
    """Whether to dispatch. If not, the task is now `already_done`, or with whoever can mend its checks."""
    shop.pulse.stage("red gate")
    journal, base = shop.journal, shop.store.tip()
    case = shop.case(contract, base, base)
    found = [] if contract.keep_green else list(red.gate(case))
    if broken := [finding for finding in found if finding.outcome == "error"]:
        setback.refuse_dispatch(shop, task, broken)
        return False
    if reds := [finding for finding in found if finding.outcome == "pass"]:
        if not journal.attempts.of(task.id):
            journal.attempts.report(reds, task=task.id)
        return True
    if found or journal.board.standing(task.id).split:
        if bypassed := desktop.bypassed(shop, task, contract):
            found = found and [bypassed]
        elif _confirm_already_done(shop, task, case):
            return False
    if found:
        setback.refuse_dispatch(shop, task, [*found, *case.findings])
    return not found


def _confirm_already_done(shop: Workshop, task: Task, case: Case) -> bool:
    if not holds_already(shop, task, case):
        return False
    with shop.journal.transaction():
        if shop.is_current(task):
            finish_without_work(shop, task, case, "it needed no work, and the auditor agrees")
    return True
