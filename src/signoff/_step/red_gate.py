"""The red gate: work starts only if one of the task's checks fails, or will once the executor adds a test."""

from signoff._checks import red
from signoff._checks.context import CheckContext
from signoff._core.contract import Contract, Criterion
from signoff._core.records import Finding, Task, for_agents
from signoff._core.text import summarize_list
from signoff._step import desktop, failures
from signoff._step.confirm import check_without_work, finish_without_work
from signoff._step.context import RunContext

NOT_DONE = "not done yet"


def red_gate(run: RunContext, task: Task, contract: Contract) -> bool:
    """Returns True if an executor should work on the task.

    Otherwise the task has become `already_done`, or has been sent back to have its checks fixed.
    """
    run.monitor.stage("red gate")
    journal, base = run.journal, run.store.tip()
    context = run.check_context(contract, base, base)
    found = [] if contract.keep_green else list(red.gate(context))
    if broken := [finding for finding in found if finding.outcome == "error"]:
        failures.reject_checks(run, task, broken)
        return False
    if reds := [finding for finding in found if finding.outcome == "pass"]:
        if not journal.attempts.of(task.id):
            journal.attempts.report(reds, task=task.id)
        return True
    if found or journal.board.retry_state(task.id).split:
        if bypassed := desktop.find_bypass(run, task, contract):
            found = found and [bypassed]
        else:
            is_done, context = check_without_work(run, task, context)
            if is_done:
                _finish(run, task, context)
                return False
            if found and (open_to_tests := red.can_gain_tests(context)):
                _note_not_done(run, task, open_to_tests, context.findings)
                return True
    if found:
        failures.reject_checks(run, task, [*found, *context.findings])
    return not found


def _note_not_done(run: RunContext, task: Task, checks: list[Criterion], findings: list[Finding]) -> None:
    objections = [for_agents(finding).summary for finding in findings if finding.outcome != "pass"]
    summary = (
        f"check {summarize_list([criterion.id for criterion in checks])} passes before the work, "
        "but the task was not found done. The executor's tests must make that check fail without the change"
    )
    found = Finding(check=NOT_DONE, outcome="pass", summary=summary, output="\n".join(objections))
    run.journal.attempts.report([found], task=task.id)


def _finish(run: RunContext, task: Task, context: CheckContext) -> None:
    with run.journal.transaction():
        if run.is_current(task):
            finish_without_work(run, task, context, "it needed no work, and the auditor agrees")
