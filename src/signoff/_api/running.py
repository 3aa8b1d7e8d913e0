"""One run, from its lock to its stop."""

import contextlib
import fcntl
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from signoff._agents.caller import Caller
from signoff._agents.roster import Roster, problem_with
from signoff._api import cluster
from signoff._api.editing import sealed_paths
from signoff._api.home import Home
from signoff._checks.bench import Bench
from signoff._core.config import Config
from signoff._core.errors import Halt, SignoffError, UsageError
from signoff._core.schedule import Finish
from signoff._host import locks
from signoff._host.signals import on_interrupt
from signoff._host.site import Site
from signoff._journal import Journal
from signoff._journal.pulse import Listener, Pulse
from signoff._loops.build import build
from signoff._loops.reports import Notifier
from signoff._roles.prompts import MAX_INTENT
from signoff._roles.team import Team
from signoff._step.crew import MAX_JOBS
from signoff._step.workshop import Workshop

_KEEP_AWAKE = (["caffeinate", "-i"], ["systemd-inhibit", "--what=idle:sleep", "--who=signoff", "--why=A run"])
_START_SECONDS = 60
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
        cluster.require_extra()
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


def _preflight(
    home: Home, goal: str | None, agent: str | None, rounds: int | None, jobs: int
) -> tuple[Site, Roster]:
    """Refuse whatever can be refused before anything is stored."""
    home.require_work_branch()
    require_jobs(jobs)
    if goal is not None and not 0 < len(goal.strip()) <= MAX_INTENT:
        raise UsageError(f"the goal must have 1 to {MAX_INTENT:,} characters")
    if rounds is not None and not 1 <= rounds <= MAX_ROUNDS:
        raise UsageError("the number of rounds must be from 1 to a billion")
    site, roster = staff(home, agent)
    journal = home.reading()
    if goal is None and not (journal.board.tally() or journal.goals.all() or journal.goals.last_unread()):
        if journal.plans.latest():
            raise UsageError("the plan is not on the board yet; `signoff plan` goes on with it")
        raise UsageError(
            'the board is empty; give a goal (`signoff run "..."`) or add a task (`signoff task add`)'
        )
    return site, roster


def run(
    home: Home,
    goal: str | None,
    *,
    agent: str | None,
    rounds: int | None,
    jobs: int = 1,
    listener: Listener | None,
) -> None:
    def enter(journal: Journal) -> bool:
        return goal is not None and journal.goals.add(goal)

    site, roster = _preflight(home, goal, agent, rounds, jobs)
    conduct(home, site, roster, build, rounds=rounds, jobs=jobs, listener=listener, enter=enter)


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
        with on_interrupt(pulse.interrupt), _awake(), cluster.workers_of(site, journal, pulse) as workers:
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


def spawn(home: Home, words: list[str], log: str | Path, stdin: str = "") -> "subprocess.Popen[bytes]":
    """Run one of signoff's commands in a process that outlives this one."""
    with (home.repo.state / log).open("wb") as output, tempfile.TemporaryFile() as given:
        given.write(stdin.encode())
        given.seek(0)
        fcntl.flock(output, fcntl.LOCK_SH)  # The process inherits the lock, and holds it while it lives.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "signoff", *words],
            cwd=home.repo.root,
            stdin=given,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def outlasts(home: Home, log: str | Path, seconds: float) -> bool:
    """Whether a spawned process is still alive after a wait of up to so many seconds."""
    if not (home.repo.state / log).exists():
        return False
    lock = locks.acquire(home.repo.state / log, patience=seconds)
    if lock is not None:
        os.close(lock)
    return lock is None


def raise_logged(home: Home, log: str | Path) -> None:
    """Pass on the error with which a spawned process ended, if any."""
    path = home.repo.state / log
    if path.exists() and (error := re.search(r"(?ms)^signoff: (.*)", path.read_text(errors="replace"))):
        raise SignoffError(error[1].strip())


def start(home: Home, goal: str | None, *, agent: str | None, rounds: int | None, jobs: int = 1) -> None:
    """Start a run in the background, and return once it is past its baseline or has stopped."""
    _preflight(home, goal, agent, rounds, jobs)
    with home.alone():
        journal = home.writing()
    options = {"--from": None if goal is None else "-", "--agent": agent, "--rounds": rounds, "--jobs": jobs}
    words = [f"{name}={value}" for name, value in options.items() if value]
    process, log = spawn(home, ["run", *words], "run.log", goal or ""), home.repo.state / "run.log"
    deadline = time.monotonic() + _START_SECONDS
    while True:
        ended, last = process.poll() is not None, journal.runs.last()
        ours = last if last and last.pid == process.pid else None
        if ended and not (ours and ours.stop):
            raise SignoffError(f"the run did not start:\n{log.read_text(errors='replace')[-2000:]}")
        if ended or (
            ours
            and not ours.stop
            and (
                ours.progress.stage not in ("starting", "bringing in your new commits", "baseline")
                or time.monotonic() > deadline
            )
        ):
            return
        time.sleep(0.05)
