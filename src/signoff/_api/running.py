"""Starting a run of the task loop, in this process or in the background."""

import time

from signoff._agents.assignments import AgentAssignments
from signoff._agents.prompts import MAX_INTENT
from signoff._core.errors import SignoffError, UsageError
from signoff._journal import Journal
from signoff._journal.monitor import Listener
from signoff._plan.store import PlanStore
from signoff._step.background import spawn
from signoff._step.project_state import ProjectState
from signoff._step.run import MAX_ROUNDS, require_jobs, resolve_agents, run_loop
from signoff._tasks.loop import task_loop

_START_SECONDS = 60


def _preflight(
    project: ProjectState, goal: str | None, agent: str | None, rounds: int | None, jobs: int
) -> AgentAssignments:
    """Check the arguments and the board before anything is stored."""
    project.require_work_branch()
    require_jobs(jobs)
    if goal is not None and not 0 < len(goal.strip()) <= MAX_INTENT:
        raise UsageError(f"the goal must have 1 to {MAX_INTENT:,} characters")
    if rounds is not None and not 1 <= rounds <= MAX_ROUNDS:
        raise UsageError("the number of rounds must be from 1 to a billion")
    assignments = resolve_agents(project, agent)
    journal = project.journal_if_any()
    if goal is None and not (journal.board.tally() or journal.goals.all() or journal.goals.last_unread()):
        if PlanStore(journal).latest():
            raise UsageError("the plan is not on the board yet; `signoff plan` goes on with it")
        raise UsageError(
            'the board is empty; give a goal (`signoff run "..."`) or add a task (`signoff task add`)'
        )
    return assignments


def run(
    project: ProjectState,
    goal: str | None,
    *,
    agent: str | None,
    rounds: int | None,
    jobs: int = 1,
    listener: Listener | None,
) -> None:
    def enter(journal: Journal) -> bool:
        return goal is not None and journal.goals.add(goal)

    assignments = _preflight(project, goal, agent, rounds, jobs)
    run_loop(project, assignments, task_loop, rounds=rounds, jobs=jobs, listener=listener, enter=enter)


def start(
    project: ProjectState, goal: str | None, *, agent: str | None, rounds: int | None, jobs: int = 1
) -> None:
    """Start a run in the background, and return once it is past its baseline or has stopped."""
    _preflight(project, goal, agent, rounds, jobs)
    with project.lock():
        journal = project.journal()
    options = {"--from": None if goal is None else "-", "--agent": agent, "--rounds": rounds, "--jobs": jobs}
    arguments = [f"{name}={value}" for name, value in options.items() if value]
    process, log = spawn(project, ["run", *arguments], "run.log", goal or ""), project.repo.state / "run.log"
    deadline = time.monotonic() + _START_SECONDS
    while True:
        ended, last = process.poll() is not None, journal.runs.last()
        started_run = last if last and last.pid == process.pid else None
        if ended and not (started_run and started_run.stop):
            raise SignoffError(f"the run did not start:\n{log.read_text(errors='replace')[-2000:]}")
        if ended or (
            started_run
            and not started_run.stop
            and (
                started_run.progress.stage not in ("starting", "bringing in your new commits", "baseline")
                or time.monotonic() > deadline
            )
        ):
            return
        time.sleep(0.05)
