"""The API routes that change something. None of them marks a task done."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import BaseModel, ConfigDict, Field

from signoff._api.overview import Overview
from signoff._core.contract import Lane
from signoff._core.errors import SignoffError
from signoff._core.records import Request, Task
from signoff._plan.api import Planned
from signoff._tasks.editing import build_contract
from signoff._web.request import CurrentRequest

router = APIRouter(tags=["acting"])


class _Body(BaseModel):
    # Setting a length limit also makes pydantic refuse text that is not valid Unicode.
    model_config = ConfigDict(extra="forbid", str_max_length=1_000_000)


class Start(_Body):
    goal: str | None = Field(default=None, description="Leave it out to carry on with the board.")
    agent: str | None = None
    rounds: int | None = None
    jobs: int = 1


class StopOptions(_Body):
    after_task: bool = False


class TextBody(_Body):
    text: str


class Approval(_Body):
    patch: str | None = Field(default=None, description="Only if this is the patch that waits.")


class Rejection(_Body):
    reason: str = ""


class Intent(_Body):
    intent: str | None = Field(default=None, description="Leave it out to go on with the latest plan.")
    answers: dict[str, str] = Field(default_factory=dict, description="By the question's id.")
    yes: bool = Field(default=False, description="Assume the suggested answer to every other question.")
    agent: str | None = None


class TaskFields(_Body):
    """The options of `task add` and `task edit`. What is left out stays as it is."""

    title: str | None = None
    problem: str | None = None
    checks: list[str] | None = None
    hidden_checks: list[str] | None = None
    criteria: list[str] | None = None
    scope: list[str] | None = None
    may_change: list[str] | None = None
    docs: list[str] | None = None
    process: list[str] | None = None
    labels: list[str] | None = None
    keep_green: bool | None = None
    desktop: list[str] | None = None
    desktop_only: bool | None = None
    after: list[str] | None = None
    lane: Lane | None = None

    def terms(self) -> dict[str, Any]:
        return self.model_dump(exclude={"id", "after", "lane", "version"})


class TaskEdit(TaskFields):
    version: int | None = Field(default=None, description="Only if the contract is still at this version.")


class NewTask(TaskFields):
    id: str | None = None


@router.post("/run")
def start(context: CurrentRequest, body: Annotated[Start, Body(default_factory=Start)]) -> Overview:
    """Start a run in a process of its own, which outlives the server."""
    with context.project() as project:
        project.start(body.goal, agent=body.agent, rounds=body.rounds, jobs=body.jobs)
        return project.overview()


@router.post("/stop")
def stop(
    context: CurrentRequest, body: Annotated[StopOptions, Body(default_factory=StopOptions)]
) -> dict[str, bool]:
    with context.project() as project:
        return {"asked": project.stop(after_task=body.after_task)}


@router.post("/tell")
def tell(context: CurrentRequest, body: TextBody) -> dict[str, str]:
    with context.project() as project:
        project.tell(body.text)
    return {"told": body.text}


@router.post("/requests/{id}/approve")
def approve(
    context: CurrentRequest, id: str, body: Annotated[Approval, Body(default_factory=Approval)]
) -> Request:
    with context.project() as project:
        return project.approve(id, patch=body.patch)


@router.post("/requests/{id}/reject")
def reject(
    context: CurrentRequest, id: str, body: Annotated[Rejection, Body(default_factory=Rejection)]
) -> Request:
    with context.project() as project:
        return project.reject(id, body.reason)


@router.post("/requests/{id}/answer")
def answer(context: CurrentRequest, id: str, body: TextBody) -> Request:
    with context.project() as project:
        return project.answer(id, body.text)


@router.post("/tasks")
def add_task(context: CurrentRequest, body: NewTask) -> Task:
    with context.project() as project:
        contract = build_contract(None, **body.terms())
        return project.add_task(contract, id=body.id, after=body.after or (), lane=body.lane or "auto")


@router.patch("/tasks/{id}")
def edit_task(context: CurrentRequest, id: str, body: TaskEdit) -> Task:
    """Any edit, even an empty one, puts a blocked task back to work."""
    with context.project() as project:
        detail = project.show(id)
        if body.version not in (None, detail.task.version):
            raise SignoffError(f"{id} has changed since, and is at version {detail.task.version}; look again")
        old = detail.contract
        new = build_contract(old, **body.terms())
        return project.edit_task(id, None if new == old else new, after=body.after, lane=body.lane)


@router.delete("/tasks/{id}")
def drop_task(context: CurrentRequest, id: str) -> Task:
    with context.project() as project:
        return project.drop_task(id)


@router.post("/plan")
def plan(context: CurrentRequest, body: Intent) -> Planned:
    """Start a plan or answer its questions. The planning goes on in a process of its own."""
    with context.project() as project:
        if body.answers:
            project.answer_plan(body.answers)
        return project.start_plan(body.intent, yes=body.yes, agent=body.agent)
