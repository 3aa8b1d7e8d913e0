"""Starts and ends a run: resolves its agents, takes the board's lock, runs its loop and records its stop."""

import contextlib
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from signoff._agents.assignments import AgentAssignments, problem_with
from signoff._agents.caller import Caller, SharedBudget
from signoff._agents.role_client import RoleClient
from signoff._checks.check_runner import CheckRunner
from signoff._cluster.entry import require_extra, workers_of
from signoff._core.account import as_text
from signoff._core.config import Config
from signoff._core.errors import Halt, SignoffError, UsageError
from signoff._core.records import Finish
from signoff._host.disk import require_room
from signoff._host.environment import Environment, secrets_of
from signoff._host.repo import Repo
from signoff._host.sandbox import Sandbox, sandbox_problem
from signoff._host.signals import on_interrupt
from signoff._host.store import Store
from signoff._journal import Journal
from signoff._journal.monitor import Listener, RunMonitor
from signoff._step.account import account_of
from signoff._step.carry_on import KEEP_ROUNDS, RunOptions, save_options
from signoff._step.context import RunContext
from signoff._step.dispatch import MAX_JOBS
from signoff._step.project_state import ProjectState
from signoff._step.reports import Notifier, PeriodicReport
from signoff._step.uncommitted import hidden_check_paths

_KEEP_AWAKE = (["caffeinate", "-i"], ["systemd-inhibit", "--what=idle:sleep", "--who=signoff", "--why=A run"])
MAX_ROUNDS = 10**9


class NoSandboxError(UsageError):
    """Something would run unconfined, and the user has not agreed to that."""


def require_confinement(config: Config, unconfined: list[str]) -> None:
    if not config.sandbox.allow_unconfined and (problem := sandbox_problem(config)):
        names = " and ".join(filter(None, [", ".join(unconfined[:-1]), unconfined[-1]]))
        raise NoSandboxError(
            f"there is no sandbox, so {names} would run with all your rights: {problem}. "
            "Fix that, or agree with `allow_unconfined = true` under [sandbox] in signoff.toml"
        )


def resolve_agents(
    project: ProjectState, agent: str | None, config: Config | None = None
) -> AgentAssignments:
    """The agents for a run. Raises UsageError if an agent cannot start or be confined."""
    config = config or project.config()
    assignments = AgentAssignments(config, project.repo.root, agent)
    if config.cluster:  # The agents run on the workers. Only the checks run here.
        require_extra()
        require_confinement(config, ["the checks"])
        return assignments
    for member in assignments.all_agents():
        if problem := problem_with(member):
            raise UsageError(problem)
    require_confinement(config, [*(member.name for member in assignments.all_agents()), "the checks"])
    return assignments


def require_jobs(jobs: int) -> None:
    if not 1 <= jobs <= MAX_JOBS:
        raise UsageError(f"the number of jobs must be from 1 to {MAX_JOBS}")


def run_loop(
    project: ProjectState,
    assignments: AgentAssignments,
    loop: Callable[[RunContext], Finish],
    *,
    rounds: int | None = None,
    jobs: int = 1,
    listener: Listener | None = None,
    enter: Callable[[Journal], bool] = lambda journal: False,
    hidden_files: Callable[[], set[Path]] | None = None,
    shared_budget: SharedBudget | None = None,
    options: RunOptions | None = None,
) -> Finish:
    """Run a loop under the board's lock.

    `enter` records the user's request in the journal, and returns True if the run gets a new budget.
    `hidden_files` returns what agents must not read, if that is not the files of the board's hidden checks.
    `options` are kept for whoever carries on.
    """
    with _naming_the_machines_failure(project.repo), project.lock():
        journal, config, repo = project.journal(), assignments.config, project.repo
        listeners = [listener] if listener else []
        if urls := config.reports.notify:
            listeners.append(
                Notifier(
                    journal,
                    urls,
                    project=f"{repo.root.name}, {repo.branch}" if repo.base_ref else repo.root.name,
                    secrets=secrets_of(repo, config),
                    account=lambda: as_text(account_of(Store(repo), journal)),
                )
            )
        monitor = RunMonitor(journal, listeners)
        sandbox = Sandbox(
            repo, config, hidden_files or (lambda: hidden_check_paths(repo, journal.board.hidden_commands()))
        )
        environment = Environment(repo, config, sandbox=sandbox, on_poll=monitor.poll)
        if not sandbox.is_on:
            journal.attempts.exclude_own_writes_from_fingerprint()
        with (
            on_interrupt(monitor.interrupt),
            _keep_awake(),
            workers_of(environment, journal, monitor) as workers,
        ):
            caller = Caller(journal, environment, assignments, monitor, workers, shared_budget)
            roles = RoleClient(journal, environment, assignments, caller)
            with journal.transaction():
                monitor.run = journal.runs.begin(
                    new_budget=enter(journal),
                    rounds=rounds,
                    usual_rounds=0 if journal.get_meta(KEEP_ROUNDS) else config.limits.rounds,
                )
                if options:
                    save_options(journal, options)
            reports = PeriodicReport(journal, config.reports.every_minutes)
            runner = CheckRunner(environment, jobs=jobs)
            run = RunContext(journal, config, runner, roles, monitor, reports, jobs=jobs)
            finish = _until_it_stops(loop, run)
            monitor.publish()
            with journal.transaction():
                for task in journal.board.open():
                    if task.status == "in_progress":
                        journal.board.move(task.id, "todo")
                journal.leases.sweep()
                journal.runs.end(monitor.run, finish.stop, finish.reason)
            monitor.flush()
            return finish


def _until_it_stops(loop: Callable[[RunContext], Finish], run: RunContext) -> Finish:
    try:
        try:
            run.store.prepare()
            finish = loop(run)
        except Halt:
            run.roles.caller.end_open_calls()
            raise
        run.roles.caller.end_open_calls()
        return finish
    except Halt as halt:
        return Finish(halt.stop, halt.reason)
    except (SignoffError, OSError, sqlite3.OperationalError) as error:
        return Finish("error", _machines_failure(run.repo, str(error)) or str(error))


def _machines_failure(repo: Repo, complaint: str) -> str | None:
    """The cause of an error, if that is a repository that moved or a full disk."""
    if not (repo.state / "journal.db").exists():
        return f"{repo.root} was moved or deleted during the run. Run again where it is now"
    try:
        require_room((repo.state, repo.cache), complaint)
    except SignoffError as error:
        return str(error)
    return None


@contextlib.contextmanager
def _naming_the_machines_failure(repo: Repo) -> Iterator[None]:
    """Raise an error for a failure that keeps a run's stop from being recorded, or from being read back."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise SignoffError(_machines_failure(repo, str(error)) or str(error)) from error
    if not (repo.state / "journal.db").exists():
        raise SignoffError(_machines_failure(repo, ""))


@contextlib.contextmanager
def _keep_awake() -> Iterator[None]:
    """Keep the machine from sleeping. The inhibitor runs `cat` on our pipe, so it ends with this process."""
    inhibitor = next((command for command in _KEEP_AWAKE if shutil.which(command[0])), None)
    quiet = subprocess.DEVNULL
    with (
        subprocess.Popen([*inhibitor, "cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        if inhibitor
        else contextlib.nullcontext()
    ):
        yield
