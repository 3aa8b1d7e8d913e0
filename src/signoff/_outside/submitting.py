"""Sending an outside executor's clone through the verified step, and reading the verdict."""

import time
from functools import partial
from pathlib import Path

from signoff._core.errors import SignoffError, UsageError
from signoff._core.records import FINISHED
from signoff._core.text import plural, strip_controls
from signoff._host.environment import Environment
from signoff._journal.leases import Lease
from signoff._journal.monitor import Listener
from signoff._outside.claiming import Submitted, failures, live_lease
from signoff._step.background import is_alive_after, raise_logged, spawn
from signoff._step.project_state import ProjectState
from signoff._step.run import resolve_agents, run_loop
from signoff._step.submission import clone_of
from signoff._tasks.loop import task_loop
from signoff._tasks.schedule import next_submission

_MAX_MESSAGE_CHARS = 20_000


def _log_path(project: ProjectState, lease: Lease) -> Path:
    return project.repo.cache / lease.id / "submit.log"


def submit(
    project: ProjectState,
    name: str,
    message: str,
    *,
    agent: str | None,
    wait: float | None,
    listener: Listener | None,
) -> Submitted:
    if len(message) > _MAX_MESSAGE_CHARS:
        raise UsageError(f"the message may have up to {plural(_MAX_MESSAGE_CHARS, 'character')}")
    journal, lease = project.journal_if_any(), live_lease(project, name)
    if not (clone := clone_of(Environment(project.repo, project.config()), lease).tree).is_dir():
        raise UsageError(f"the clone {clone} is gone; release the task, and claim it again")
    if not project.is_running():
        resolve_agents(project, agent)
    with journal.transaction():
        if (lease := live_lease(project, lease.id)).state == "held":
            journal.leases.submit(lease, strip_controls(message))
    if wait is None:
        verify_submission(project, lease.id, agent, listener)
    else:
        options = [f"--agent={agent}"] if agent else []
        spawn(project, ["task", "see-through", lease.id, *options], _log_path(project, lease))
    return verdict(project, lease.id, wait or 0)


def verify_submission(
    project: ProjectState, lease: str, agent: str | None, listener: Listener | None
) -> None:
    """Block until the submission is verified.

    A live run verifies it after its current task. If no run is live, this call verifies it.
    """
    while project.journal_if_any().leases.get(lease).state == "submitted":
        if project.is_running():
            time.sleep(0.1)
        else:
            _verify(project, lease, agent, listener)


def _verify(project: ProjectState, id: str, agent: str | None, listener: Listener | None) -> None:
    journal, assignments = project.journal_if_any(), resolve_agents(project, agent)
    # A submission is an explicit request for one round, so the limit on rounds does not block it.
    rounds_left = (
        max(journal.runs.granted_rounds() or 0, assignments.config.limits.rounds)
        - journal.runs.spent().rounds
    )
    needed, loop = len(journal.leases.live()), partial(task_loop, choose=next_submission)
    try:
        finish = run_loop(
            project, assignments, loop, rounds=needed if rounds_left < needed else None, listener=listener
        )
    except SignoffError:
        if project.is_running() or journal.leases.get(id).state != "submitted":
            return  # Another run started first.
        raise
    journal.leases.sweep()
    if (lease := journal.leases.get(id)).state == "submitted":
        raise SignoffError(
            f"{lease.task} is submitted, but not verified: {finish.reason}. Submit again to go on"
        )


def verdict(project: ProjectState, name: str, wait: float) -> Submitted:
    journal, deadline = project.journal_if_any(), time.monotonic() + wait
    if not (leases := journal.leases.named(name)):
        raise UsageError(f"there is no lease {name!r}")
    if not (lease := leases[-1]).submissions:
        raise UsageError(f"nothing was submitted under {name}")
    clone = str(clone_of(Environment(project.repo, project.config()), lease).tree)
    while True:
        being_verified = project.is_running() or is_alive_after(project, _log_path(project, lease), 0)
        if (lease := journal.leases.get(lease.id)).state != "submitted":
            break
        if not being_verified:
            raise_logged(project, _log_path(project, lease))
        if not being_verified or time.monotonic() >= deadline:
            return Submitted(
                verdict="pending",
                task=journal.board.get(lease.task),
                findings=(),
                lease=lease.id,
                clone=clone,
            )
        time.sleep(0.1)
    task = journal.board.get(lease.task)
    # Somebody else may have finished the task since this work was refused.
    work_passed = not lease.attempt or journal.attempts.get(lease.attempt).stage in ("passed", "shipped")
    accepted = task.status in FINISHED and work_passed
    return Submitted(
        verdict="accepted" if accepted else "waiting" if task.status == "waiting" else "refused",
        task=task,
        findings=() if accepted else tuple(failures(journal, task.id)),
        lease=lease.id if lease.state == "held" else None,
        clone=clone,
    )
