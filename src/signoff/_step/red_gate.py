"""Nothing is dispatched unless one of its checks fails first, or will once the executor adds a test."""

from signoff._checks import red
from signoff._checks.context import Case
from signoff._core.contract import Contract, Criterion
from signoff._core.records import Finding, Task, for_agents
from signoff._core.text import some
from signoff._step import desktop, failures
from signoff._step.confirm import finish_without_work, holds_already
from signoff._step.context import Workshop

NOT_DONE = "not done yet"


def red_gate(shop: Workshop, task: Task, contract: Contract) -> bool:
    """Whether to dispatch. If not, the task is now `already_done`, or with whoever can mend its checks."""
    shop.pulse.stage("red gate")
    journal, base = shop.journal, shop.store.tip()
    case = shop.case(contract, base, base)
    found = [] if contract.keep_green else list(red.gate(case))
    if broken := [finding for finding in found if finding.outcome == "error"]:
        failures.refuse_dispatch(shop, task, broken)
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
        elif found and (open_to_tests := red.can_gain_tests(case)):
            _note_not_done(shop, task, open_to_tests, case.findings)
            return True
    if found:
        failures.refuse_dispatch(shop, task, [*found, *case.findings])
    return not found


def _note_not_done(shop: Workshop, task: Task, checks: list[Criterion], findings: list[Finding]) -> None:
    objections = [for_agents(finding).summary for finding in findings if finding.outcome != "pass"]
    summary = (
        f"check {some([criterion.id for criterion in checks])} passes before the work, but the task was not "
        "found done. The executor's tests must make that check fail without the change"
    )
    found = Finding(check=NOT_DONE, outcome="pass", summary=summary, output="\n".join(objections))
    shop.journal.attempts.report([found], task=task.id)


def _confirm_already_done(shop: Workshop, task: Task, case: Case) -> bool:
    if not holds_already(shop, task, case):
        return False
    with shop.journal.transaction():
        if shop.is_current(task):
            finish_without_work(shop, task, case, "it needed no work, and the auditor agrees")
    return True
