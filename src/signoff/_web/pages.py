"""The pages about a board."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, Response

from signoff._api.evidence import Stream
from signoff._core.errors import UsageError
from signoff._core.records import CLOSED, Task, TaskStatus
from signoff._web.code import read_file
from signoff._web.layout import in_columns
from signoff._web.request import CurrentRequest

router = APIRouter()
Position = Annotated[int, Query(ge=0, le=10**12)]

_COLUMN_SIZE, _PAGE_SIZE, _MAX_GRAPH_TASKS = 12, 200, 150
_COLUMN_ORDER: list[TaskStatus] = ["waiting", "blocked", "in_progress", "todo", "unverified", "done"]


@router.get("/")
def overview(context: CurrentRequest) -> HTMLResponse:
    with context.project() as project:
        return context.page("overview", state=project.overview())


@router.get("/board")
def board(context: CurrentRequest, status: TaskStatus | None = None, offset: Position = 0) -> HTMLResponse:
    with context.project() as project:
        counts, limit = project._state.journal_if_any().board.tally(), _PAGE_SIZE if status else _COLUMN_SIZE
        shown = (
            [status]
            if status
            else [s for s in dict.fromkeys([*_COLUMN_ORDER, *get_args(TaskStatus)]) if s in counts]
        )
        columns = {name: project.tasks(name, limit=limit, offset=offset) for name in shown}
    return context.page("board", columns=columns, counts=counts, only=status, offset=offset, limit=limit)


@router.get("/graph")
def graph(context: CurrentRequest, around: str | None = None) -> HTMLResponse:
    with context.project() as project:
        tasks = {task.id: task for task in project.tasks() if task.status != "dropped"}
    shown = _neighbourhood(tasks, around)
    drawing = in_columns({id: task.after for id, task in tasks.items() if id in shown}, (216, 70), (56, 20))
    return context.page("graph", tasks=tasks, drawing=drawing, around=around)


def _neighbourhood(tasks: dict[str, Task], around: str | None) -> set[str]:
    """Returns the ids of the tasks to draw: those nearest to `around`, or else the open ones first."""
    if around not in tasks:
        return set(sorted(tasks, key=lambda id: tasks[id].status in CLOSED)[:_MAX_GRAPH_TASKS])
    neighbours = {id: [other for other in task.after if other in tasks] for id, task in tasks.items()}
    for id, task in tasks.items():
        for other in filter(tasks.__contains__, task.after):
            neighbours[other].append(id)
    reached = [around]
    for id in reached:
        reached += [other for other in neighbours[id] if other not in reached][
            : _MAX_GRAPH_TASKS - len(reached)
        ]
    return set(reached)


@router.get("/tasks/{id}")
def task(context: CurrentRequest, id: str, attempt: int | None = None) -> HTMLResponse:
    with context.project() as project:
        detail = project.show(id)
        number = len(detail.attempts) if attempt is None else attempt
        diff = detail.diff if number == len(detail.attempts) else project.diff(detail.task.id, number)
        action_logs = project.action_logs(detail.task.id, number)
        return context.page(
            "task", detail=detail, number=number, diff=diff, films=action_logs, alive=project.is_running()
        )


@router.get("/screens/{call}/{name}")
def screenshot(context: CurrentRequest, call: str, name: str) -> Response:
    with context.project() as project:
        return Response(project.screenshot(call, name), media_type="image/png")


@router.get("/edit")
def edit(context: CurrentRequest, task: str | None = None) -> HTMLResponse:
    with context.project() as project:
        return context.page("edit", detail=project.show(task) if task else None)


@router.get("/file")
def file(
    context: CurrentRequest, commit: str, path: str, line: Position = 0, task: str | None = None
) -> HTMLResponse:
    with context.project() as project:
        try:
            text = project.file(commit, path)
        except UsageError:
            # `gc` removes the candidate that was audited, and leaves the commit that shipped.
            commit = (task and project.show(task).task.commit) or commit
            text = project.file(commit, path)
    rows, total = read_file(path, text, line)
    return context.page("file", commit=commit, path=path, line=line, task=task, rows=rows, total=total)


@router.get("/calls/{id}")
def call(context: CurrentRequest, id: str, task: str | None = None) -> HTMLResponse:
    with context.project() as project:
        return context.page("call", trace=project.trace(id), task=task, streams=get_args(Stream))


@router.get("/log")
def log(context: CurrentRequest, after: Position | None = None) -> HTMLResponse:
    with context.project() as project:
        events = project.log(last=_PAGE_SIZE) if after is None else project.log(after=after, first=_PAGE_SIZE)
    return context.page("log", events=events, size=_PAGE_SIZE, is_latest=after is None)


@router.get("/plan")
def plan(context: CurrentRequest) -> HTMLResponse:
    with context.project() as project:
        try:
            planned = project.planned()
        except UsageError:
            planned = None
        has_work = bool(project.tasks("todo", limit=1))
        return context.page("plan", planned=planned, alive=project.is_running(), has_work=has_work)
