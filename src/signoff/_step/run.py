"""A run's life: resolving its agents, taking the board's lock, running its loop and recording its stop."""

import contextlib
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator

from signoff._agents.assignments import Roster, problem_with
from signoff._agents.caller import Caller
from signoff._agents.role_client import Team
from signoff._checks.check_runner import Bench
from signoff._cluster.entry import require_extra, workers_of
from signoff._core.config import Config
from signoff._core.errors import Halt, SignoffError, UsageError
from signoff._core.records import Finish
from signoff._host.environment import Site
from signoff._host.signals import on_interrupt
from signoff._journal import Journal
from signoff._journal.monitor import Listener, Pulse
from signoff._step.context import Workshop
from signoff._step.job_pool import MAX_JOBS
from signoff._step.project_state import Home
from signoff._step.reports import Notifier
from signoff._step.uncommitted import sealed_paths

_KEEP_AWAKE = (["caffeinate", "-i"], ["systemd-inhibit", "--what=idle:sleep", "--who=signoff", "--why=A run"])
MAX_ROUNDS = 10**9


class NoSandboxError(UsageError):
    """Something would run unconfined, and the user has not agreed to that."""


def require_confinement(site: Site, unconfined: list[str]) -> None:
    if unconfined and not site.sandbox.confines and not site.config.sandbox.allow_unconfined:
        raise NoSandboxError(
            f"{site.sandbox.problem}, so {' and '.join(unconfined)} would run with all your rights. "
            "Install bubblewrap, or agree with `allow_unconfined = true` under [sandbox] in signoff.toml"
        )


def staff(home: Home, agent: str | None, config: Config | None = None) -> tuple[Site, Roster]:
    """Where and by whom a run would be done. Refuses agents that cannot start, or cannot be confined."""
    config = config or home.config()
    roster, site = Roster(config, home.repo.root, agent), Site(home.repo, config)
    if config.cluster:  # The agents are the workers' to have, and only the checks run here.
        require_extra()
        require_confinement(site, ["the checks"])
        return site, roster
    for member in roster.everyone():
        if problem := problem_with(member):
            raise UsageError(problem)
    require_confinement(
        site, [member.name for member in roster.everyone() if not member.backend.confines_itself()]
    )
    return site, roster


def require_jobs(jobs: int) -> None:
    if not 1 <= jobs <= MAX_JOBS:
        raise UsageError(f"the number of jobs must be from 1 to {MAX_JOBS}")


def conduct(
    home: Home,
    site: Site,
    roster: Roster,
    loop: Callable[[Workshop], Finish],
    *,
    rounds: int | None = None,
    jobs: int = 1,
    listener: Listener | None = None,
    enter: Callable[[Journal], bool] = lambda journal: False,
) -> Finish:
    """Run a loop under the board's lock. `enter` records what is asked, and says if it gets a new budget."""
    with home.alone():
        journal, config = home.writing(), site.config
        notifier = Notifier(journal, config.reports.notify, project=home.repo.root.name, secrets=site.secrets)
        pulse = Pulse(journal, list(filter(None, (listener, notifier if config.reports.notify else None))))
        site.each_beat = pulse.beat
        if not site.sandbox.confines:
            journal.attempts.excuse_own_changes()
        site.sandbox.sealed = lambda: sealed_paths(home.repo, journal.board.hidden_commands())
        team = Team(journal, site, roster, Caller(journal, site, roster, pulse))
        with on_interrupt(pulse.interrupt), _awake(), workers_of(site, journal, pulse) as workers:
            team.caller.workers = workers
            with journal.transaction():
                pulse.run = journal.runs.begin(
                    new_budget=enter(journal), rounds=rounds, usual_rounds=config.limits.rounds
                )
            shop = Workshop(journal, config, Bench(site), team, pulse, jobs=jobs)
            finish = _until_it_stops(loop, shop)
            pulse.publish()
            with journal.transaction():
                for task in journal.board.open():
                    if task.status == "in_progress":
                        journal.board.move(task.id, "todo")
                journal.leases.sweep()
                journal.runs.end(pulse.run, finish.stop, finish.reason)
            pulse.flush()
            return finish


def _until_it_stops(loop: Callable[[Workshop], Finish], shop: Workshop) -> Finish:
    try:
        try:
            shop.store.prepare()
            finish = loop(shop)
        except Halt:
            shop.team.caller.end_open_calls()
            raise
        shop.team.caller.end_open_calls()
        return finish
    except Halt as halt:
        return Finish(halt.stop, halt.reason)
    except (SignoffError, OSError, sqlite3.OperationalError) as error:
        return Finish("error", str(error))


@contextlib.contextmanager
def _awake() -> Iterator[None]:
    """Keep the machine from sleeping for as long as `cat` reads our pipe, which ends when we do."""
    keeper = next((command for command in _KEEP_AWAKE if shutil.which(command[0])), None)
    quiet = subprocess.DEVNULL
    with (
        subprocess.Popen([*keeper, "cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        if keeper
        else contextlib.nullcontext()
    ):
        yield
