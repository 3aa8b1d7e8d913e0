"""Sending an outside executor's clone through the verified step, and reading the verdict."""

import time
from functools import partial
from pathlib import Path

from signoff._core.errors import SignoffError, UsageError
from signoff._core.records import FINISHED
from signoff._core.text import count, plain
from signoff._host.environment import Site
from signoff._journal.leases import Lease
from signoff._journal.monitor import Listener
from signoff._outside.claiming import Submitted, failures, live_lease
from signoff._step.background import outlasts, raise_logged, spawn
from signoff._step.project_state import Home
from signoff._step.run import conduct, staff
from signoff._step.submission import clone_of
from signoff._tasks.loop import build
from signoff._tasks.schedule import next_submission

_MAX_CLAIM = 20_000


def _log(home: Home, lease: Lease) -> Path:
    return home.repo.cache / lease.id / "submit.log"


def submit(
    home: Home,
    name: str,
    message: str,
    *,
    agent: str | None,
    wait: float | None,
    listener: Listener | None,
) -> Submitted:
    if len(message) > _MAX_CLAIM:
        raise UsageError(f"the message may have up to {count(_MAX_CLAIM, 'character')}")
    journal, lease = home.reading(), live_lease(home, name)
    if not (clone := clone_of(Site(home.repo, home.config()), lease).tree).is_dir():
        raise UsageError(f"the clone {clone} is gone; release the task, and claim it again")
    if not home.is_running():
        staff(home, agent)
    with journal.transaction():
        if (lease := live_lease(home, lease.id)).state == "held":
            journal.leases.submit(lease, plain(message))
    if wait is None:
        see_through(home, lease.id, agent, listener)
    else:
        options = [f"--agent={agent}"] if agent else []
        spawn(home, ["task", "see-through", lease.id, *options], _log(home, lease))
    return verdict(home, lease.id, wait or 0)


def see_through(home: Home, lease: str, agent: str | None, listener: Listener | None) -> None:
    """A live run verifies a submission after its task at hand. Without one, this call does."""
    while home.reading().leases.get(lease).state == "submitted":
        if home.is_running():
            time.sleep(0.1)
        else:
            _verify(home, lease, agent, listener)


def _verify(home: Home, id: str, agent: str | None, listener: Listener | None) -> None:
    journal, (site, roster) = home.reading(), staff(home, agent)
    # Whoever submits asks for this one round, so the limit on rounds does not hold it back.
    left = max(journal.runs.granted_rounds() or 0, site.config.limits.rounds) - journal.runs.spent().rounds
    needed, loop = len(journal.leases.live()), partial(build, choose=next_submission)
    try:
        finish = conduct(
            home, site, roster, loop, rounds=needed if left < needed else None, listener=listener
        )
    except SignoffError:
        if home.is_running() or journal.leases.get(id).state != "submitted":
            return  # Another run was quicker.
        raise
    journal.leases.sweep()
    if (lease := journal.leases.get(id)).state == "submitted":
        raise SignoffError(
            f"{lease.task} is submitted, but not verified: {finish.reason}. Submit again to go on"
        )


def verdict(home: Home, name: str, wait: float) -> Submitted:
    journal, deadline = home.reading(), time.monotonic() + wait
    if not (leases := journal.leases.named(name)):
        raise UsageError(f"there is no lease {name!r}")
    if not (lease := leases[-1]).submissions:
        raise UsageError(f"nothing was submitted under {name}")
    clone = str(clone_of(Site(home.repo, home.config()), lease).tree)
    while True:
        in_hand = home.is_running() or outlasts(home, _log(home, lease), 0)
        if (lease := journal.leases.get(lease.id)).state != "submitted":
            break
        if not in_hand:
            raise_logged(home, _log(home, lease))
        if not in_hand or time.monotonic() >= deadline:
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
    stands = not lease.attempt or journal.attempts.get(lease.attempt).stage in ("passed", "shipped")
    accepted = task.status in FINISHED and stands
    return Submitted(
        verdict="accepted" if accepted else "waiting" if task.status == "waiting" else "refused",
        task=task,
        findings=() if accepted else tuple(failures(journal, task.id)),
        lease=lease.id if lease.state == "held" else None,
        clone=clone,
    )
