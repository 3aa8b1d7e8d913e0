"""The manager's turn. It comes only when there is something to decide."""

from typing import Any

from signoff._core.errors import Halt, TaskChanged, UsageError
from signoff._core.records import Goal
from signoff._core.schedule import Manage
from signoff._loops.decisions import Desk, board_text
from signoff._roles.replies import Ask, Decisions
from signoff._roles.team import NoUsableReply
from signoff._step.workshop import Workshop


def manage(shop: Workshop, due: Manage) -> None:
    shop.require_round(due.task)
    journal, task, unread = shop.journal, due.task, shop.journal.goals.last_unread()
    goal = _goal_of(shop, due)
    if task:
        desk = Desk(journal, "manager", task.goal, task.phase, task.lane)
    else:
        next_phase = goal.audited_phase + 1 if goal else 1
        phase = min((other.phase for other in journal.board.open()), default=next_phase)
        desk = Desk(journal, "manager", goal.id if goal else None, phase)
    key = f"manager:{task.id if task else ''}:{due.goal.id if due.goal else ''}:{unread}"

    def accept(decisions: Decisions, _: str) -> Decisions:
        if goal and journal.goals.get(goal.id).status == "dropped":
            raise TaskChanged
        desk.rehearse(decisions.actions)
        return decisions

    try:
        decisions = shop.team.ask(
            "manager",
            "manager",
            key,
            variables=_variables(shop, due, goal),
            answer=Decisions,
            accept=accept,
            task=task.id if task else None,
        )
    except NoUsableReply as error:
        if task is None:
            raise Halt("error", str(error)) from error
        decisions = Decisions(actions=[])
    with journal.transaction():
        shop.team.close(key)
        if task and shop.is_current(task):
            journal.board.move(task.id, "todo", task.reason)
        try:
            with journal.transaction():
                desk.apply(decisions.actions)
        except UsageError as error:
            journal.log("note", f"the board changed under the manager's decision: {error}")
            return
        journal.goals.mark_read(unread or 0)
        if due.goal and not any(isinstance(action, Ask) and not action.task for action in decisions.actions):
            _answered(shop, due.goal, decisions)


def _answered(shop: Workshop, goal: Goal, decisions: Decisions) -> None:
    """Open the goal for work. After a failed audit that gets no answer, any tasks that are left go on."""
    left = [task.phase for task in shop.journal.board.open() if task.goal == goal.id]
    if goal.status != "failed" or decisions.actions:
        shop.journal.goals.update(goal.id, status="open")
    elif left:
        shop.journal.goals.update(goal.id, status="open", audited_phase=min(left) - 1)
    else:
        shop.journal.goals.update(goal.id, status="stuck")


def _goal_of(shop: Workshop, due: Manage) -> Goal | None:
    if due.task:
        return shop.journal.goals.get(due.task.goal) if due.task.goal else None
    return due.goal or next(reversed(shop.journal.goals.open()), None)


def _variables(shop: Workshop, due: Manage, goal: Goal | None) -> dict[str, Any]:
    journal, task = shop.journal, due.task
    intent = shop.team.intent(goal.id if goal else None, task.id if task else None)
    variables: dict[str, Any] = {
        "intent": intent,
        "survey": goal.survey if goal and not task else "",
        "suite": shop.settings(shop.store.tip()).suite,
        "board": board_text(journal),
        "lessons": journal.lessons.relevant(intent, None),
        "contract": None,
        "findings": [],
        "occasion": "The user has added to what they asked for. Change the board if that needs it.",
    }
    if task:
        failed = [
            finding for finding in journal.attempts.latest_of_task(task.id) if finding.outcome != "pass"
        ]
        gate = any(finding.check == "red gate" for finding in failed)
        occasion = (
            f"{task.id} was not dispatched: its checks cannot prove it. Add one that fails today."
            if gate
            else f"An attempt at {task.id} failed. It is tried again, unless you decide otherwise."
        )
        variables |= shop.team.about(task, journal.board.contract(task)) | {
            "findings": failed,
            "occasion": occasion,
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
