"""Ships changes: records the decision in the journal, then moves the branch by compare-and-swap."""

import time
from collections.abc import Sequence

from signoff._core.commit_message import Message
from signoff._core.contract import Contract, criteria_with_commands
from signoff._core.receipt import Batch
from signoff._core.records import Finding
from signoff._host.repo import Repo
from signoff._journal import Journal
from signoff._journal.attempts import DecidedCommit, RegressionCheck
from signoff._step.commits import clean_subject, make_commit
from signoff._step.context import RunContext
from signoff._step.handover import described, notes_for_user
from signoff._step.receipts import Proved, receipt_for
from signoff._step.user_history import START


def ship(run: RunContext, stack: Sequence[Proved], last_regression_check: int) -> None:
    """Make one commit for each change, each on the one before. The branch gets all of them or none.

    `last_regression_check` is the id of the newest regression check that they were proved against. Nothing
    ships if that is not the newest one any more.
    """
    run.monitor.stage("shipping")
    journal, parent, decided_commits = run.journal, stack[0].base, []
    batch = Batch(base=parent, tree=run.store.tree(stack[-1].candidate)) if len(stack) > 1 else None
    for proved in stack:
        attempt = proved.passed.attempt
        receipt = receipt_for(proved, parent=parent, start=journal.get_meta(START) or None, batch=batch)
        parent = make_commit(run, _message(proved), receipt)
        decided_commits.append(DecidedCommit(parent, attempt.id, receipt))
    with journal.transaction():
        if journal.attempts.last_regression_check() != last_regression_check or not all(
            layer.passed.is_current() for layer in stack
        ):
            return
        for proved, decided in zip(stack, decided_commits, strict=True):
            if proved.candidate != (attempt := proved.passed.attempt).candidate:
                journal.attempts.report(proved.findings, task=attempt.task, attempt=attempt.id)
            journal.attempts.record_pending(decided)
    run.repo.move_branch(parent, expected=decided_commits[0].receipt.parent)
    reconcile(journal, run.repo)


def reconcile(journal: Journal, repo: Repo) -> None:
    """Bring the journal in line with git: confirm pending commits on the branch, and retract others."""
    pending = journal.attempts.pending()
    tip = repo.tip() if pending else None
    for decided in pending:
        if tip and (tip == decided.commit or repo.git.contains(tip, decided.commit)):
            record_shipped(journal, decided)
        else:
            journal.attempts.discard_pending(decided.commit)


def record_shipped(journal: Journal, decided: DecidedCommit) -> None:
    """Record a commit as shipped, together with the regression checks of its task."""
    regression_checks = []
    if decided.attempt is not None:
        attempt = journal.attempts.get(decided.attempt)
        contract = journal.board.versions(attempt.task)[attempt.version - 1].contract
        regression_checks = regression_checks_of(
            journal, attempt.task, contract, journal.attempts.latest_of_attempt(attempt.id)
        )
    journal.attempts.mark_shipped(decided, regression_checks)


def regression_checks_of(
    journal: Journal, task: str, contract: Contract, findings: Sequence[Finding]
) -> list[RegressionCheck]:
    tests = {finding.criterion: finding.tests for finding in findings if finding.check == "criteria"}
    authors = journal.board.authors_of_commands(task)
    return [
        RegressionCheck(task, criterion, frozenset(tests.get(criterion.id, ())), authors[command] == "user")
        for criterion, command in criteria_with_commands(contract)
    ]


def wait_for_branch(run: RunContext) -> None:
    """Wait while the work branch is checked out. Moving it then would show up as uncommitted edits there."""
    if folder := run.repo.branch_checked_out_at():
        text = f"{run.repo.branch} is checked out in {folder}; shipping waits until you switch away from it"
        run.journal.log("wait", text)
        run.monitor.stage(text)
        while run.repo.branch_checked_out_at():
            run.monitor.sleep_until(time.time() + 1, lambda: run.roles.caller.check_budget(None))


def _message(proved: Proved) -> Message:
    run, task, attempt = proved.passed.run, proved.passed.task, proved.passed.attempt
    contract, title = proved.passed.contract, run.options.title(task, attempt)
    subject, body = described(run.journal, attempt, proved.findings, contract, title)
    if run.config.commits.style == "clean":
        subject = clean_subject(
            run.store, subject, proved.base, proved.candidate, is_refactor=contract.keep_green
        )
    else:
        subject, body = f"{task.id}: {title}", body if subject == title else f"{subject}\n\n{body}"
    said = notes_for_user(run.journal, attempt, proved.findings)
    notes = "\n".join(f"- {note}" for note in said if not note.lower().startswith("read first"))
    return Message(subject, "\n\n".join(filter(None, (body, notes))))
