"""Desktop tasks in the verified step: their requirements, their failures and their part of the receipt."""

from signoff._agents.desktop_evidence import desktop_calls
from signoff._core.contract import Contract
from signoff._core.desktop import APP_DID_NOT_START, DesktopProof
from signoff._core.errors import Halt, UsageError
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import summarize_list
from signoff._desktop.launch import desktop_problem
from signoff._journal.calls import Reply
from signoff._step import failures
from signoff._step.context import RunContext


def require(run: RunContext, task: Task, contract: Contract) -> None:
    """Halt the run before any paid call if the task needs a desktop and its executor cannot have one."""
    if not contract.desktop:
        return
    try:
        run.roles.assignments.require_servers(run.options.role, "a desktop")
    except UsageError as error:
        raise Halt("error", f"{task.id} cannot be done: {error}") from error
    # In a cluster, the desktop is on a worker.
    if not run.config.cluster and (problem := desktop_problem()):
        raise Halt("error", f"{task.id} cannot be done: {problem}")


def _refused(summary: str) -> Finding:
    return Finding(check="desktop", outcome="fail", summary=summary)


def refusal(run: RunContext, attempt: Attempt, reply: Reply) -> Finding | None:
    """A failed finding if the executor edited files directly, or if its desktop reported a problem."""
    uses = [call.reply.desktop for call in desktop_calls(run.journal, attempt) if call.reply]
    if foreign := sorted({path for use in uses if use for path in use.foreign}):
        return _refused(
            f"the executor changed {summarize_list(foreign)} itself, and not through the application; "
            "use only the desktop tools"
        )
    if reply.desktop and reply.desktop.problem:
        stalled = reply.fault and reply.fault.kind == "loop"
        return _refused(f"{'the attempt stalled: ' if stalled else ''}{reply.desktop.problem}")
    return None


def fail(run: RunContext, task: Task, attempt: Attempt, refused: Finding, *, stalled: bool) -> Attempt:
    """Fail the attempt. Also block the task if an application that the user named cannot start on the base.

    Only the user can fix such an application.
    """
    board, stated = run.journal.board, run.journal.board.stated_by_user(task.id)
    is_users_app = stated and stated.desktop == board.contract(task).desktop and attempt.start == attempt.base
    blocked = is_users_app and refused.summary.startswith(APP_DID_NOT_START) and run.is_current(task)
    attempt = failures.fail(run, task, attempt, [refused], "no progress on the desktop" if stalled else None)
    if blocked:
        board.move(task.id, "blocked", refused.summary)
    return attempt


def refuse_outside_executor(contract: Contract) -> Finding | None:
    """A failed finding if the task is desktop-only, which an outside executor cannot do."""
    summary = "only the task's applications may change files, and they run only in `signoff run`"
    return _refused(summary) if contract.desktop_only else None


def find_bypass(run: RunContext, task: Task, contract: Contract) -> Finding | None:
    """A failed finding if a desktop-only task's checks may pass because of another task's direct edits.

    An agent could otherwise avoid the restriction by having the work done in a task that lacks it.
    """
    board = run.journal.board
    tasks = board.all() if contract.desktop_only else []
    position = next((n for n, other in enumerate(tasks) if other.id == task.id), 0)
    suspects = (
        other
        for n, other in enumerate(tasks)
        if other.status == "done" and (n > position or (task.goal and other.goal == task.goal))
    )
    unrestricted = [
        s.id for s in suspects if not board.stated_by_user(s.id) and not board.contract(s).desktop_only
    ]
    summary = (
        f"its checks already pass, perhaps through {summarize_list(unrestricted)}, "
        "which was not bound to its applications"
    )
    return _refused(summary) if unrestricted else None


def proof(run: RunContext, contract: Contract, attempt: Attempt) -> DesktopProof | None:
    if not contract.desktop:
        return None
    calls = desktop_calls(run.journal, attempt)
    logs = tuple(call.reply.desktop.log for call in calls if call.reply and call.reply.desktop)
    return DesktopProof(apps=contract.desktop, only=contract.desktop_only, logs=logs)
