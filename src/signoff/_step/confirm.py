"""A task that came as finished: its checks and the auditor confirm it, or it goes back to work."""

from signoff._checks import chosen, prove
from signoff._checks.audit import audit_by
from signoff._checks.context import Case
from signoff._checks.criteria import after_the_audit
from signoff._core.errors import TaskChanged
from signoff._core.records import Task
from signoff._step.context import Workshop
from signoff._step.failures import cause
from signoff._step.ship import promises_of


def holds_already(shop: Workshop, task: Task, case: Case) -> bool:
    case.base = case.candidate = _audited_commit(shop, task, case.base)
    audit = audit_by("auditor", shop.team, task, key=f"{task.id}:{task.version}:{case.base}", claim="")
    checks = chosen("criteria", "absence", "hidden") | {"audit": audit, "again": after_the_audit}
    if not prove(case, checks):
        return False
    while (tip := shop.store.tip()) != case.base:  # Other jobs have shipped meanwhile.
        if not prove(shop.case(case.contract, tip, tip), chosen("criteria", "absence", "hidden")):
            raise TaskChanged
        case.base = case.candidate = tip
    return True


def _audited_commit(shop: Workshop, task: Task, tip: str) -> str:
    """The tip, unless a killed run has paid for an audit of an earlier one."""
    journal, key = shop.journal, f"confirming {task.id}:{task.version}"
    earlier = journal.recall(key)
    if earlier and any(call.task == task.id and earlier in call.key for call in journal.calls.unfinished()):
        return earlier
    journal.remember(key, tip)
    return tip


def finish_without_work(shop: Workshop, task: Task, case: Case, reason: str) -> None:
    if shop.journal.attempts.pending() or shop.store.tip() != case.base:
        raise TaskChanged  # What ships just now was not held to this task's checks.
    shop.journal.attempts.report(case.findings, task=task.id)
    shop.journal.attempts.keep(promises_of(shop.journal, task.id, case.contract, case.findings))
    shop.journal.board.move(task.id, "already_done", reason)


def confirm(shop: Workshop, task: Task) -> None:
    """It costs a round, so that a long list cannot spend without end."""
    with shop.round_for(task):
        _confirm(shop, task)


def _confirm(shop: Workshop, task: Task) -> None:
    shop.pulse.stage("confirming")
    journal, base = shop.journal, shop.store.tip()
    case = shop.case(journal.board.contract(task), base, base)
    holds = holds_already(shop, task, case)
    with journal.transaction():
        if journal.board.get(task.id) != task:
            return
        journal.runs.charge_round(task.id)
        if holds:
            finish_without_work(shop, task, case, "it was imported as finished, and the auditor agrees")
            return
        reason = f"it was imported as finished, but that was not confirmed: {cause(case.findings)}"
        journal.attempts.report(case.findings, task=task.id)
        journal.board.move(task.id, "todo", reason)
        journal.log("note", reason, task.id)
