"""Handles an outside executor's submission. Its clone replaces the agent call in the verified step."""

import contextlib

from signoff._agents.replies import Claim
from signoff._checks.context import caveat
from signoff._core.contract import Contract, locked_files
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import summarize_list
from signoff._host.environment import Environment
from signoff._host.folders import is_inside_without_links
from signoff._host.workspace import Workspace
from signoff._journal.leases import Lease
from signoff._step import desktop, failures, left_out
from signoff._step.attempt_start import with_candidate
from signoff._step.context import RunContext

_OUTSIDE = "outside:"


def clone_of(environment: Environment, lease: Lease) -> Workspace:
    return environment.workspace(lease.id)


def attempt_from_submission(run: RunContext, task: Task, contract: Contract, lease: Lease) -> Attempt:
    """Make a candidate of the clone's files, on the branch's tip."""
    journal, store, tip = run.journal, run.store, run.store.tip()
    clone = clone_of(run.runner.environment, lease)
    clone.ignore_output(lease.base, contract)
    work = store.commit(clone.snapshot(), [lease.base])
    rebased, conflicts = store.rebase(work, base=lease.base, onto=tip)
    base = tip if rebased else lease.base
    tree = store.tree(store.with_files(rebased or work, locked_files(contract)))
    candidate, claim = store.commit(tree, [base]), Claim.read(lease.claim)
    with journal.transaction():
        journal.runs.charge_round(task.id)
        attempt = journal.attempts.begin(task, base=base, start=base)
        left_out.record(journal, task, clone.left_out())
        journal.leases.set_attempt(lease, attempt.id)
        attempt = with_candidate(
            run,
            attempt,
            candidate,
            stage="proving",
            claim=lease.claim,
            agent=_OUTSIDE + lease.holder,
        )
        # Check this first, because the next attempt continues from the work of one that asked a question.
        if refused := desktop.refuse_outside_executor(contract):
            return failures.fail(run, task, attempt, [refused])
        if claim.blocked or claim.question:
            return failures.record_blocked_or_question(run, task, attempt, claim)
        if conflicts:
            summary = (
                f"the branch moved, and the change conflicts in {summarize_list(conflicts)}; "
                "claim the task again"
            )
            return failures.fail(
                run, task, attempt, [Finding(check="rebase", outcome="fail", summary=summary)]
            )
        return attempt


def caveats(attempt: Attempt) -> list[Finding]:
    summary = "the executor worked outside signoff's sandbox, where nothing is hidden from it"
    return [caveat("executor", summary)] if attempt.agent.startswith(_OUTSIDE) else []


def update_lease(run: RunContext, lease: Lease) -> None:
    """End the lease, unless the attempt was refused and its holder may submit again.

    The holder loses the task after a conflict, or once it is blocked, waits or goes to the supervisor.
    """
    journal = run.journal
    with journal.transaction():
        lease = journal.leases.get(lease.id)
        if lease.state != "submitted":
            return
        attempt = journal.attempts.get(lease.attempt) if lease.attempt else None
        causes = {finding.check for finding in journal.attempts.latest_of_attempt(lease.attempt or 0)}
        if (
            attempt
            and attempt.stage in ("failed", "abandoned")
            and "rebase" not in causes
            and journal.board.get(lease.task).status in ("todo", "in_progress")
            and journal.board.awaiting_advice().get(lease.task) != "supervisor"
        ):
            _copy_locked_tests(run, lease)
            journal.leases.renew(lease)
        else:
            journal.leases.end(lease)


def _copy_locked_tests(run: RunContext, lease: Lease) -> None:
    """Copy the locked tests into the holder's clone. The examiner may have written them after it was made."""
    board, tree = run.journal.board, clone_of(run.runner.environment, lease).tree
    for name, text in locked_files(board.contract(board.get(lease.task))).items():
        if is_inside_without_links(tree, path := tree / name):
            with contextlib.suppress(OSError):  # Leave alone whatever the holder has put in the way.
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                path.write_bytes(text.encode())
