"""`verify` and `gc`: commands on a board that call no agent."""

import time
from collections.abc import Iterator

from signoff._api import verify as receipts
from signoff._checks.check_runner import CheckRunner
from signoff._core.errors import UsageError
from signoff._core.model import Frozen
from signoff._core.receipt import Receipt
from signoff._host.environment import Environment
from signoff._host.folders import remove
from signoff._host.repo import WORK_BRANCH
from signoff._host.store import Store
from signoff._step.project_state import ProjectState
from signoff._step.run import require_confinement


class Pruned(Frozen):
    """What `gc` removed."""

    logs: int
    clones: int
    candidates: int


def verify(
    project: ProjectState, revision: str | None, since: str | None
) -> Iterator[receipts.CommitVerdict]:
    if revision is None and project.repo.branch == WORK_BRANCH and project.repo.tip() is None:
        # There is no work branch. If `research` or `harden` made the only other board, verify that.
        project = next(iter(others), project) if len(others := project.others()) == 1 else project
    config = project.config()
    environment = Environment(project.repo, config)
    require_confinement(environment.config, ["the commands in the receipts"])

    def runner_for(receipt: Receipt) -> CheckRunner:
        # A receipt's `setup` commands would run with network access, so prefer the configured ones.
        parts = config.checks.parts or tuple(part._with(suite=None) for part in receipt.parts if part.setup)
        setup = config.checks.setup or (None if any(not part.folder for part in parts) else receipt.setup)
        settings = config._with(
            checks=config.checks._with(setup=setup, parts=parts), services=config.services or receipt.services
        )
        if (key := settings.model_dump_json()) not in runners:
            runners[key] = CheckRunner(Environment(project.repo, settings), "verify")
        return runners[key]

    runners: dict[str, CheckRunner] = {}
    with project.lock("verify"):
        environment.store.prepare()
        yield from receipts.verify(environment.store, project.journal_if_any(), runner_for, revision, since)


def gc(project: ProjectState, days: float) -> Pruned:
    if not days >= 0:
        raise UsageError("the number of days must not be negative")
    journal, repo = project.journal_if_any(), project.repo
    with project.lock(), project.lock("verify"):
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
        obsolete = journal.attempts.with_obsolete_candidates()
        unneeded = {f"{kind}/{id}" for id in obsolete for kind in ("candidates", "rebased")}
        refs = unneeded & set(store.refs()) if store.directory.exists() else set()
        if refs:
            # The patch of a shipped commit shows later whether the user has squashed it.
            unshipped = (id for id in obsolete if journal.attempts.get(id).stage != "shipped")
            store.prune([*refs, *(f"patches/{id}" for id in unshipped)])
    return Pruned(logs=len(logs), clones=len(clones), candidates=len(refs))
