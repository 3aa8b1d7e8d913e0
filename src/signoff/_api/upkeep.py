"""`verify` and `gc`: work on a board that no agent takes part in."""

import time
from collections.abc import Iterator

from signoff._api import verify as receipts
from signoff._checks.check_runner import Bench
from signoff._core.errors import UsageError
from signoff._core.model import Frozen
from signoff._core.receipt import Receipt
from signoff._host.environment import Site
from signoff._host.folders import remove
from signoff._host.repo import WORK_BRANCH
from signoff._host.store import Store
from signoff._step.project_state import Home
from signoff._step.run import require_confinement


class Pruned(Frozen):
    """What `gc` removed."""

    logs: int
    clones: int
    candidates: int


def verify(home: Home, revision: str | None, since: str | None) -> Iterator[receipts.CommitVerdict]:
    if revision is None and home.repo.branch == WORK_BRANCH and home.repo.tip() is None:
        # After only `research` or `harden`, that is the work which is meant.
        home = next(iter(others), home) if len(others := home.others()) == 1 else home
    config = home.config()
    site = Site(home.repo, config)
    require_confinement(site, ["the commands in the receipts"])

    def bench_for(receipt: Receipt) -> Bench:
        # A receipt's `setup` would run with the network, so the reviewer's own comes first.
        checks = config.checks._with(setup=config.checks.setup or receipt.setup)
        if checks.setup not in benches:
            benches[checks.setup] = Bench(Site(home.repo, config._with(checks=checks)), "verify")
        return benches[checks.setup]

    benches: dict[str | None, Bench] = {}
    with home.alone("verify"):
        site.store.prepare()
        yield from receipts.verify(home.repo, home.reading(), bench_for, revision, since)


def gc(home: Home, days: float) -> Pruned:
    if not days >= 0:
        raise UsageError("the number of days must not be negative")
    journal, repo = home.reading(), home.repo
    with home.alone(), home.alone("verify"):
        journal.leases.sweep()
        if leases := journal.leases.live():
            raise UsageError(
                f"{leases[0].task} is claimed, and its work is in a clone; submit or release it first"
            )
        if journal.calls.unfinished() or journal.board.tally().get("in_progress"):
            raise UsageError(
                "the last run was cut short, and its work is still in a clone; `signoff run` first"
            )
        logs = [repo.call_folder(id) for id in journal.calls.ended_before(time.time() - days * 86400)]
        logs, clones = [log for log in logs if log.exists()], list(repo.cache.glob("*"))
        for folder in (*logs, repo.cache):
            remove(folder)
        store = Store(repo)
        spent = {
            f"{kind}/{id}" for id in journal.attempts.spent_candidates() for kind in ("candidates", "rebased")
        }
        pins = spent & set(store.pins()) if store.directory.exists() else set()
        if pins:
            store.prune(pins)
    return Pruned(logs=len(logs), clones=len(clones), candidates=len(pins))
