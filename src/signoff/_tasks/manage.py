"""Calls the manager and applies its decisions. It is called only when there is something to decide."""

import json
from typing import Any

from signoff._agents.role_client import NoUsableReply
from signoff._core.contract import Contract
from signoff._core.errors import Halt, TaskChanged, UsageError
from signoff._core.permissions import granted
from signoff._core.records import Finding, Goal, Task, lacks_only_permissions, needs_of
from signoff._step.context import RunContext
from signoff._tasks.actions import Ask, ManagerReply
from signoff._tasks.amendments import Proposal
from signoff._tasks.decisions import ActionApplier, board_text, open_contracts, regression_checks_text
from signoff._tasks.schedule import Manage


def manage(run: RunContext, due: Manage) -> None:
    run.require_round(due.task)
    journal, task, unread = run.journal, due.task, run.journal.goals.last_unread()
    goal = _goal_of(run, due)
    if task:
        applier = ActionApplier(journal, "manager", task.goal, task.phase, task.lane)
    else:
        next_phase = goal.audited_phase + 1 if goal else 1
        own = (other.phase for other in journal.board.open() if other.goal == (goal.id if goal else None))
        phase = min(own, default=next_phase)
        applier = ActionApplier(journal, "manager", goal.id if goal else None, phase)
    key = f"manager:{task.id if task else ''}:{due.goal.id if due.goal else ''}:{unread}"

    def accept(decisions: ManagerReply, _: str) -> tuple[ManagerReply, list[Proposal]]:
        if goal and journal.goals.get(goal.id).status == "dropped":
            raise TaskChanged
        return decisions, applier.dry_run(decisions)

    try:
        decisions, proposals = run.roles.ask(
            "manager",
            "manager",
            key,
            variables=_variables(run, due, goal),
            answer=ManagerReply,
            accept=accept,
            task=task.id if task else None,
        )
    except NoUsableReply as error:
        if task is None:
            raise Halt("error", str(error)) from error
        decisions, proposals = ManagerReply(actions=[]), []
    objections = applier.objections(run, proposals)
    with journal.transaction():
        run.roles.expire_reply(key)
        if task and run.is_current(task):
            journal.board.move(task.id, "todo", task.reason)
        try:
            with journal.transaction():
                applier.apply(decisions, objections)
        except UsageError as error:
            journal.log("note", f"the board changed under the manager's decision: {error}")
            return
        journal.goals.mark_read(unread or 0)
        if due.goal and not any(isinstance(action, Ask) and not action.task for action in decisions.actions):
            _update_goal(run, due.goal, decisions)


def _update_goal(run: RunContext, goal: Goal, decisions: ManagerReply) -> None:
    """Update the goal's status after the manager's reply, usually to open.

    If the manager takes no action on a failed audit, the remaining tasks go on. With none, the goal is stuck.
    """
    open_phases = [task.phase for task in run.journal.board.open() if task.goal == goal.id]
    if goal.status != "failed" or decisions.actions:
        run.journal.goals.update(goal.id, status="open")
    elif open_phases:
        run.journal.goals.update(goal.id, status="open", audited_phase=min(open_phases) - 1)
    else:
        run.journal.goals.update(goal.id, status="stuck")


def _goal_of(run: RunContext, due: Manage) -> Goal | None:
    if due.task:
        return run.journal.goals.get(due.task.goal) if due.task.goal else None
    return due.goal or next(reversed(run.journal.goals.open()), None)


def _variables(run: RunContext, due: Manage, goal: Goal | None) -> dict[str, Any]:
    journal, task = run.journal, due.task
    intent = run.roles.intent(goal.id if goal else None, task.id if task else None)
    latest = journal.attempts.latest_of_task(task.id) if task else []
    failed = [finding for finding in latest if finding.outcome != "pass"]
    variables: dict[str, Any] = {
        "intent": intent,
        "survey": goal.survey if goal else "",
        "suite": run.settings(run.store.tip()).suite,
        "board": board_text(journal),
        "lessons": journal.lessons.relevant(intent, None),
        "open_contracts": "" if task else open_contracts(journal),
        "finished_checks": regression_checks_text(journal, failed if task else None),
        "contract": None,
        "findings": [],
        "occasion": "The user has added to what they asked for. Amend, add or drop tasks if that needs it.",
    }
    if task:
        variables |= run.roles.task_variables(task, journal.board.contract(task)) | {
            "findings": failed,
            "occasion": _occasion(task, failed, journal.board.contract(task)),
        }
    elif due.goal and due.goal.status == "failed":
        findings = journal.attempts.latest_of_goal(due.goal.id)
        variables |= {
            "findings": findings,
            "occasion": "The branch does not meet the goal. Add the tasks that are missing.",
        }
    elif due.goal:
        variables["occasion"] = "This goal is new. Write the tasks that deliver all of it, and nothing else."
    return variables


def _occasion(task: Task, failed: list[Finding], contract: Contract) -> str:
    """The text that tells the manager why it is asked about this task."""
    if any(finding.check == "red gate" for finding in failed):
        return f"{task.id} was not dispatched: its checks cannot prove it. Add one that fails today."
    if not (needs := needs_of(failed)):
        return (
            f"An attempt at {task.id} failed. It is tried again, unless you decide otherwise. If the "
            "check is what is wrong, amend it: the same patch is then judged again."
        )
    wanted = granted(contract, needs)
    fields = {
        name: getattr(wanted, name) for name in ("may_change", "scope", "keep_green") if getattr(needs, name)
    }
    action = json.dumps({"action": "amend", "task": task.id, "reason": "...", **fields}, ensure_ascii=False)
    if lacks_only_permissions(failed):
        state = "passed every other check. Its patch is kept, and is judged again if you grant what it lacks"
    else:
        state = (
            "failed, and also lacks permissions. If you grant those, the next attempt goes on from its patch"
        )
    return (
        f"An attempt at {task.id} {state}:\n{action}\n"
        "Grant it if the changes below follow from what the user asked for. If they do not, carry on, "
        "and the executor tries again."
        + (
            " Your grant goes to the user, since it loosens something that they wrote."
            if needs.from_user
            else ""
        )
    )
