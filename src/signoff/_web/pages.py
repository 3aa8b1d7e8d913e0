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

_IN_A_COLUMN, _ON_A_PAGE, _IN_THE_GRAPH = 12, 200, 150
_ORDER: list[TaskStatus] = ["waiting", "blocked", "in_progress", "todo", "unverified", "done"]


@router.get("/")
def overview(here: CurrentRequest) -> HTMLResponse:
    with here.project() as project:
        return here.page("overview", state=project.overview())


@router.get("/board")
def board(here: CurrentRequest, status: TaskStatus | None = None, offset: Position = 0) -> HTMLResponse:
    with here.project() as project:
        counts, limit = project._state.journal_if_any().board.tally(), _ON_A_PAGE if status else _IN_A_COLUMN
        shown = (
            [status]
            if status
            else [s for s in dict.fromkeys([*_ORDER, *get_args(TaskStatus)]) if s in counts]
        )
        columns = {name: project.tasks(name, limit=limit, offset=offset) for name in shown}
    return here.page("board", columns=columns, counts=counts, only=status, offset=offset, limit=limit)


@router.get("/graph")
def graph(here: CurrentRequest, around: str | None = None) -> HTMLResponse:
    with here.project() as project:
        tasks = {task.id: task for task in project.tasks() if task.status != "dropped"}
    shown = _neighbourhood(tasks, around)
    drawing = in_columns({id: task.after for id, task in tasks.items() if id in shown}, (216, 70), (56, 20))
    return here.page("graph", tasks=tasks, drawing=drawing, around=around)


def _neighbourhood(tasks: dict[str, Task], around: str | None) -> set[str]:
    """As many tasks as can be read: those nearest to one, or else the open ones before the finished."""
    if around not in tasks:
        return set(sorted(tasks, key=lambda id: tasks[id].status in CLOSED)[:_IN_THE_GRAPH])
    neighbours = {id: [other for other in task.after if other in tasks] for id, task in tasks.items()}
    for id, task in tasks.items():
        for other in filter(tasks.__contains__, task.after):
            neighbours[other].append(id)
    reached = [around]
    for id in reached:
        reached += [other for other in neighbours[id] if other not in reached][: _IN_THE_GRAPH - len(reached)]
    return set(reached)


@router.get("/tasks/{id}")
def task(here: CurrentRequest, id: str, attempt: int | None = None) -> HTMLResponse:
    with here.project() as project:
        detail = project.show(id)
        number = len(detail.attempts) if attempt is None else attempt
        diff = detail.diff if number == len(detail.attempts) else project.diff(detail.task.id, number)
        films = project.action_logs(detail.task.id, number)
        return here.page(
            "task", detail=detail, number=number, diff=diff, films=films, alive=project.is_running()
        )


@router.get("/screens/{call}/{name}")
def screenshot(here: CurrentRequest, call: str, name: str) -> Response:
    with here.project() as project:
        return Response(project.screenshot(call, name), media_type="image/png")


@router.get("/edit")
def edit(here: CurrentRequest, task: str | None = None) -> HTMLResponse:
    with here.project() as project:
        return here.page("edit", detail=project.show(task) if task else None)


@router.get("/file")
def file(
    here: CurrentRequest, commit: str, path: str, line: Position = 0, task: str | None = None
) -> HTMLResponse:
    with here.project() as project:
        try:
            text = project.file(commit, path)
        except UsageError:
            # `gc` removes the candidate that was audited, and leaves the commit that shipped.
            commit = (task and project.show(task).task.commit) or commit
            text = project.file(commit, path)
    rows, total = read_file(path, text, line)
    return here.page("file", commit=commit, path=path, line=line, task=task, rows=rows, total=total)


@router.get("/calls/{id}")
def call(here: CurrentRequest, id: str, task: str | None = None) -> HTMLResponse:
    with here.project() as project:
        return here.page("call", trace=project.trace(id), task=task, streams=get_args(Stream))


@router.get("/log")
def log(here: CurrentRequest, after: Position | None = None) -> HTMLResponse:
    with here.project() as project:
        events = project.log(last=_ON_A_PAGE) if after is None else project.log(after=after, first=_ON_A_PAGE)
    return here.page("log", events=events, size=_ON_A_PAGE, is_latest=after is None)


@router.get("/plan")
def plan(here: CurrentRequest) -> HTMLResponse:
    with here.project() as project:
        try:
            planned = project.planned()
        except UsageError:
            planned = None
        has_work = bool(project.tasks("todo", limit=1))
        return here.page("plan", planned=planned, alive=project.is_running(), has_work=has_work)
