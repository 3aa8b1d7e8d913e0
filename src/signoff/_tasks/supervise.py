"""Calls the supervisor, the last step of escalation. The auditor or the user must approve its amendments."""

from signoff._agents.role_client import BadReply, NoUsableReply
from signoff._core.errors import UsageError
from signoff._core.records import Task
from signoff._core.text import one_line
from signoff._step.context import RunContext
from signoff._step.failures import history
from signoff._tasks.actions import AddLesson, Amend, SupervisorReply
from signoff._tasks.amendments import Proposal
from signoff._tasks.decisions import ActionApplier, board_text, regression_checks_text


def supervise(run: RunContext, task: Task) -> None:
    journal, board = run.journal, run.journal.board
    contract, applier = (
        board.contract(task),
        ActionApplier(journal, "supervisor", task.goal, task.phase, task.lane),
    )
    findings = [finding for finding in journal.attempts.latest_of_task(task.id) if finding.outcome != "pass"]
    gave_up = next((finding.output for finding in findings if finding.check == "executor"), "")
    key = f"supervisor:{task.id}"

    def accept(decisions: SupervisorReply, _: str) -> tuple[SupervisorReply, list[Proposal]]:
        if any(isinstance(action, Amend) and action.task != task.id for action in decisions.actions):
            raise BadReply(f"only {task.id} may be amended")
        return decisions, applier.dry_run(decisions)

    variables = run.roles.task_variables(task, contract) | {
        "failures": history(journal, task),
        "findings": findings,
        "gave_up": gave_up,
        "board": board_text(journal),
        "finished_checks": regression_checks_text(journal, findings),
    }
    try:
        decisions, proposals = run.roles.ask(
            "supervisor",
            "supervisor",
            key,
            variables=variables,
            answer=SupervisorReply,
            accept=accept,
            task=task.id,
        )
    except NoUsableReply:
        decisions, proposals = SupervisorReply(actions=[]), []
    objections = applier.objections(run, proposals)
    with journal.transaction():
        run.roles.expire_reply(key)
        if not run.is_current(task):
            return
        board.restart(task.id, consults=board.retry_state(task.id).consults + 1)
        try:
            with journal.transaction():
                applier.apply(decisions, objections)
        except UsageError as error:
            journal.log("note", f"the board changed under the supervisor's decision: {error}", task.id)
        if all(isinstance(action, AddLesson) for action in decisions.actions):
            said = f": {gave_up}" if gave_up and task.reason.endswith("gave up") else ""
            diagnosis = (
                f". The supervisor: {one_line(decisions.diagnosis, 600)}" if decisions.diagnosis else ""
            )
            board.move(task.id, "blocked", (task.reason + said).rstrip("." * bool(diagnosis)) + diagnosis)
