"""What the journal says, in the shapes that callers get."""

import shlex
from contextlib import closing
from typing import get_args

from signoff._api.home import Home
from signoff._core.contract import Contract
from signoff._core.errors import Stop, UsageError
from signoff._core.model import Frozen
from signoff._core.receipt import Receipt
from signoff._core.records import (
    CLOSED,
    Amendment,
    Attempt,
    Finding,
    Goal,
    Progress,
    Request,
    Spent,
    Task,
    TaskStatus,
)
from signoff._core.schedule import AWAITS_A_PERSON
from signoff._host.store import Store
from signoff._journal import Journal


class OtherBoard(Frozen):
    """The last run on another of signoff's branches."""

    branch: str
    alive: bool
    stop: Stop | None
    reason: str
    requests: int
    """How many wait for a person."""


class RunState(Frozen):
    """Whether a run is alive, why the last one stopped, and what it used."""

    stop: Stop | None
    """None while a run is alive, if it died, before the first, or if work was added after it ended `done`."""
    reason: str
    alive: bool
    branch: str
    unmerged: bool
    """The branch holds work that the user's HEAD does not."""
    unguarded: int
    """How many tasks shipped with no working suite to guard the rest of the project."""
    progress: Progress | None
    spent: Spent
    others: tuple[OtherBoard, ...]


class Status(RunState):
    """The state of the board, and of the last run."""

    tasks: tuple[Task, ...]
    goals: tuple[Goal, ...]
    requests: tuple[Request, ...]


class AttemptDetail(Frozen):
    attempt: Attempt
    findings: tuple[Finding, ...]


class CallDetail(Frozen):
    id: str
    """For `trace`."""
    role: str
    agent: str
    log: str
    """The folder that holds the prompt (`stdin`) and the output, until `gc` removes it."""


class TaskDetail(Frozen):
    """Everything about one task."""

    task: Task
    contract: Contract
    versions: tuple[Amendment, ...]
    gate: tuple[Finding, ...]
    attempts: tuple[AttemptDetail, ...]
    calls: tuple[CallDetail, ...]
    requests: tuple[Request, ...]
    receipt: Receipt | None
    diff: str
    """Of the shipped commit, or else of the last candidate."""
    spent: Spent


def _last_run(home: Home) -> OtherBoard:
    alive, run = home.is_running(), home.reading().runs.last()
    stop, reason = (None, "") if alive or run is None else (run.stop, run.reason)
    if run and not alive and stop is None:
        reason = "the last run died before it could say why"
    waiting = home.reading().inbox.count_open()
    return OtherBoard(branch=home.repo.branch, alive=alive, stop=stop, reason=reason, requests=waiting)


def _other_board(home: Home) -> OtherBoard:
    with closing(home):
        return _last_run(home)


def progress(home: Home, *, alive: bool) -> Progress | None:
    run = home.reading().runs.last() if alive else None
    return run.progress if run and run.stop is None else None


def run_state(home: Home) -> RunState:
    journal, last, repo = home.reading(), _last_run(home), home.repo
    stop, reason = last.stop, last.reason
    present = {status for status in get_args(TaskStatus) if journal.board.with_status(status, 1)}
    has_work = present - set(CLOSED) or journal.goals.open() or journal.goals.last_unread()
    if stop == "done" and has_work:
        stop, reason = None, "work was added after the last run"
    if reason.startswith(AWAITS_A_PERSON) and not last.requests:
        reason = "you have decided, and the next run goes on from there"
    shipped = "done" in present and repo.tip()
    return RunState(
        stop=stop,
        reason=reason,
        alive=last.alive,
        branch=repo.branch,
        unmerged=bool(shipped and not repo.git.contains("HEAD", shipped)),
        unguarded=journal.attempts.unguarded(),
        progress=progress(home, alive=last.alive),
        spent=journal.runs.spent(),
        others=tuple(map(_other_board, home.others())),
    )


def status(home: Home) -> Status:
    journal = home.reading()
    return Status(
        **dict(run_state(home)),
        tasks=tuple(journal.board.all()),
        goals=tuple(journal.goals.all()),
        requests=tuple(journal.inbox.open()),
    )


def task_id(journal: Journal, id: str) -> str:
    """The task that an id names, be it the task's own or that of a request about it."""
    return journal.value("SELECT task FROM requests WHERE id = ? AND state = 'open'", id) or id


def diff_of(home: Home, task: Task, attempt: Attempt) -> str:
    """Empty once `gc` has removed a candidate that did not ship."""
    store, shown = Store(home.repo), (attempt.stage == "shipped" and task.commit) or attempt.candidate
    if not (shown and store.directory.exists() and store.git.resolve(shown)):
        return ""
    return store.diff(store.git.resolve(f"{shown}^") or store.void, shown)


def _task_here(home: Home, id: str) -> Task:
    """If the task is on another branch's board, the error says which."""
    journal = home.reading()
    try:
        return journal.board.get(task_id(journal, id))
    except UsageError as error:
        for other in home.others():
            with closing(other):
                if other.reading().board.find(id):
                    there = shlex.join(["signoff", "--branch", other.repo.branch, "show", id])
                    raise UsageError(f"{id} is on another board: `{there}`") from error
        raise


def detail(home: Home, id: str) -> TaskDetail:
    journal, task = home.reading(), _task_here(home, id)
    attempts, shipment = journal.attempts.of(task.id), journal.attempts.shipment(task.id)
    return TaskDetail(
        task=task,
        contract=journal.board.contract(task),
        versions=tuple(journal.board.versions(task.id)),
        gate=tuple(journal.attempts.gate_findings(task.id)),
        attempts=tuple(
            AttemptDetail(attempt=a, findings=tuple(journal.attempts.findings(a.id))) for a in attempts
        ),
        calls=tuple(
            CallDetail(
                id=f"call-{call.id}",
                role=call.role,
                agent=call.agent,
                log=str(home.repo.call_folder(call.id)),
            )
            for call in journal.calls.of(task.id)
        ),
        requests=tuple(journal.inbox.of(task.id)),
        receipt=shipment.receipt if shipment else None,
        diff=diff_of(home, task, attempts[-1]) if attempts else "",
        spent=journal.runs.spent_on(task.id),
    )
