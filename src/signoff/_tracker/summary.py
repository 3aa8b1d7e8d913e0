"""An issue's state, in one line and as the text of signoff's comment."""

from typing import Literal, NamedTuple

from signoff._agents.prompts import quoted
from signoff._core.errors import Stop
from signoff._core.markdown import escaped
from signoff._core.records import Request, Task, cost_in_words
from signoff._core.text import clip, one_line, plural, strip_controls
from signoff._tracker.board import IssueBoard
from signoff._tracker.records import Watched

_MAX_TASKS = 50


class State(NamedTuple):
    name: Literal["queued", "working", "paused", "ended"] | Stop
    reason: str = ""


def headline(issue: Watched, state: State) -> str:
    if state.name == "done":
        return "the pull request is ready for review" if issue.pull else "the goal is met with no change"
    words = {
        "queued": "waiting for its turn",
        "working": "at work",
        "paused": "not at work",
        "ended": "ended",
        "waiting": "waiting for a person",
        "limit": "stopped at a limit",
        "stuck": "stuck",
        "error": "stopped by an error",
        "stopped": "stopped",
    }[state.name]
    return f"{words}: {state.reason}" if state.reason else words


def _task_row(task: Task) -> str:
    state = task.proof if task.status == "done" else task.status.replace("_", " ")
    reason = f": {escaped(task.reason)}" if task.status in ("blocked", "dropped") and task.reason else ""
    return f"- {escaped(task.title)} (**{state}**{reason})"


def _request_blocks(issue: Watched, request: Request) -> list[str]:
    text = quoted(strip_controls(clip(request.text, 6000)))
    if request.kind == "question":
        return ["### A question", text, "The next comment here by someone with write access is the answer."]
    return [
        "### Approval is needed",
        text,
        f"The patch is not pushed. Read it on the dashboard, or with `signoff --branch {issue.branch} show "
        f"{request.id}`. Then comment `/signoff approve {request.id}`, "
        f"or `/signoff reject {request.id}` and why.",
    ]


def shown_request(state: State, board: IssueBoard) -> Request | None:
    return None if state.name in ("paused", "ended") else board.first_request()


def comment_text(issue: Watched, state: State, board: IssueBoard) -> str:
    """Markdown. The caller adds the link to the pull request, and makes the rest inert."""
    blocks = [f"**signoff**: {escaped(headline(issue, state), 1500)}"]
    if issue.is_from_outside:
        blocks.append(
            "The author has no write access, so a person must approve each patch before it is pushed."
        )
    if issue.ci_problem and not issue.has_ended:
        blocks.append(f"The results of CI cannot be read: {escaped(issue.ci_problem)}")
    if request := shown_request(state, board):
        blocks += _request_blocks(issue, request)
    tasks, spent = board.journal.board.all(), board.journal.runs.spent_in_all()
    more = [f"- and {len(tasks) - _MAX_TASKS} earlier tasks"] if len(tasks) > _MAX_TASKS else []
    blocks.append("\n".join([*map(_task_row, tasks[-_MAX_TASKS:]), *more]))
    if state.name == "stuck" and (blocked := [task.id for task in tasks if task.status == "blocked"]):
        blocks.append(
            f"Comment with advice, or with `/signoff drop {blocked[0]}` to go on without that task."
        )
    if spent.calls and state.name != "working":
        blocks.append(f"{plural(spent.calls, 'agent call')}, {escaped(cost_in_words(spent))}.")
    return "\n\n".join(filter(None, blocks))


def summary_line(issue: Watched, state: State) -> str:
    link = f" ({issue.pull.url})" if issue.pull else ""
    return f"#{issue.number} {one_line(issue.title, 60)}: {one_line(headline(issue, state), 600)}{link}"
