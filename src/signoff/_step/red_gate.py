"""Nothing is dispatched unless one of its checks fails first."""

from signoff._checks import chosen, prove, red
from signoff._checks.audit import audit_by
from signoff._core.contract import Contract
from signoff._core.records import Task
from signoff._step import setback
from signoff._step.ship import promises_of
from signoff._step.workshop import Workshop


def passes_red_gate(shop: Workshop, task: Task, contract: Contract) -> bool:
    """Whether to dispatch. If not, the task is now `already_done`, or with whoever can mend its checks."""
    if contract.keep_green:
        return True
    shop.pulse.stage("red gate")
    journal, base = shop.journal, shop.store.tip()
    case = shop.case(contract, base, base)
    found = list(red.gate(case))
    outcomes = {finding.outcome for finding in found}
    if "error" in outcomes:
        setback.refuse_dispatch(shop, task, [f for f in found if f.outcome == "error"])
        return False
    if outcomes != {"fail"}:
        if not journal.attempts.of(task.id):
            journal.attempts.report([f for f in found if f.outcome == "pass"], task=task.id)
        return True
    audit = audit_by("auditor", shop.team, task, key=f"{task.id}:{task.version}:{base}", claim="")
    if not prove(case, chosen("criteria", "absence") | {"audit": audit}):
        setback.refuse_dispatch(shop, task, [*found, *case.findings])
        return False
    with journal.transaction():
        if shop.is_current(task):
            journal.attempts.report(case.findings, task=task.id)
            journal.attempts.keep(promises_of(task.id, contract, case.findings))
            journal.board.move(
                task.id, "already_done", "its checks passed before any work, and the auditor agrees"
            )
    return False
