"""`approve`, `reject`, `answer`, `tell`, `stop` and `lesson`."""

import time
from typing import Annotated, Any

import typer

import signoff
from signoff._cli.output import Json, emit, say

Id = Annotated[str, typer.Argument(help="A request, or its task.")]
_STOP_SECONDS = 30

lessons = typer.Typer(help="See and change the lessons that go into prompts.", no_args_is_help=True)


def _recorded(what: str, value: Any, as_json: bool) -> None:
    if as_json:
        emit(value)
    else:
        alive = signoff.Project().status().alive
        say(f"{what}. " + ("The run will take it up." if alive else "Next: signoff run"))


def approve(
    id: Id,
    patch: Annotated[
        str | None, typer.Option(metavar="HASH", help="Only if this is the patch that waits.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Approve the patch or the amendment that `show` displays."""
    request = signoff.Project().approve(id, patch=patch)
    _recorded(f"Approved {request.id}", request, as_json)


def reject(
    id: Id, reason: Annotated[str, typer.Argument(help="For the next attempt.")] = "", as_json: Json = False
) -> None:
    """Reject a patch or an amendment."""
    request = signoff.Project().reject(id, reason)
    _recorded(f"Rejected {request.id}", request, as_json)


def answer(id: Id, text: str, as_json: Json = False) -> None:
    """Answer a question."""
    request = signoff.Project().answer(id, text)
    _recorded(f"Answered {request.id}", request, as_json)


def tell(text: str, as_json: Json = False) -> None:
    """Steer the work: add to what you asked for."""
    signoff.Project().tell(text)
    _recorded("Noted", {"told": text}, as_json)


def stop(
    after_task: Annotated[
        bool, typer.Option("--after-task", help="Let the task at hand finish first.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Stop a live run. `run` resumes it."""
    project = signoff.Project()
    asked, deadline = project.stop(after_task=after_task), time.monotonic() + _STOP_SECONDS
    while (alive := project.status().alive) and not after_task and time.monotonic() < deadline:
        time.sleep(0.1)
    if as_json:
        emit({"asked": asked, "alive": alive})
    else:
        say(
            "No run is alive."
            if not asked
            else "The run was asked to stop."
            if alive
            else "The run has stopped."
        )


@lessons.command("list")
def list_lessons(as_json: Json = False) -> None:
    """List the lessons."""
    found = signoff.Project().lessons()
    if as_json:
        emit(found)
    for lesson in () if as_json else found:
        say(
            f"{lesson.id:>3}  {lesson.text}"
            + (f"  (finding {lesson.finding}, {lesson.task or 'a goal'})" if lesson.finding else "")
        )


@lessons.command("add")
def add_lesson(text: str, as_json: Json = False) -> None:
    """Add a lesson of your own. Yours go into prompts first."""
    signoff.Project().add_lesson(text)
    list_lessons(as_json)


@lessons.command("edit")
def edit_lesson(id: int, text: str, as_json: Json = False) -> None:
    """Reword a lesson."""
    signoff.Project().edit_lesson(id, text)
    list_lessons(as_json)


@lessons.command("drop")
def drop_lesson(id: int, as_json: Json = False) -> None:
    """Remove a lesson."""
    signoff.Project().drop_lesson(id)
    list_lessons(as_json)
