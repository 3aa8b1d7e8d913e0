"""Shipping: journal the decision, then move the branch by compare-and-swap."""

import time
from collections.abc import Sequence

from signoff._agents.replies import Claim
from signoff._core.contract import Contract, commanded
from signoff._core.receipt import Batch, Receipt, commit_message
from signoff._core.records import Finding
from signoff._core.text import line
from signoff._host.git import GitError
from signoff._host.repo import Repo
from signoff._journal import Journal
from signoff._journal.attempts import Promise, Shipment
from signoff._step.context import Workshop
from signoff._step.receipts import Proved, receipt_for

START = "branch start"


def ship(shop: Workshop, stack: Sequence[Proved], promised: int) -> None:
    """One commit for each change, each on the one before. The branch gets all of them or none.

    `promised` is the last promise that they were held to.
    """
    shop.pulse.stage("shipping")
    journal, parent, shipments = shop.journal, stack[0].base, []
    batch = Batch(base=parent, tree=shop.store.tree(stack[-1].candidate)) if len(stack) > 1 else None
    for proved in stack:
        task, attempt = proved.passed.task, proved.passed.attempt
        subject = f"{task.id}: {proved.passed.shop.recipe.title(task, attempt)}"
        receipt = receipt_for(proved, parent=parent, start=journal.recall(START) or None, batch=batch)
        parent = make_commit(shop, subject, Claim.read(attempt.claim).description, receipt)
        shipments.append(Shipment(parent, attempt.id, receipt))
    with journal.transaction():
        if journal.attempts.last_promise() != promised or not all(one.passed.stands() for one in stack):
            return
        for proved, shipment in zip(stack, shipments, strict=True):
            if proved.candidate != (attempt := proved.passed.attempt).candidate:
                journal.attempts.report(proved.findings, task=attempt.task, attempt=attempt.id)
            journal.attempts.intend(shipment)
    shop.repo.move_branch(parent, expected=shipments[0].receipt.parent)
    settle(journal, shop.repo)


def settle(journal: Journal, repo: Repo) -> None:
    """Bring the journal in line with git: a decision to ship stands if the branch holds its commit."""
    pending = journal.attempts.pending()
    tip = repo.tip() if pending else None
    for shipment in pending:
        if tip and (tip == shipment.commit or repo.git.contains(tip, shipment.commit)):
            confirm(journal, shipment)
        else:
            journal.attempts.retract(shipment.commit)


def confirm(journal: Journal, shipment: Shipment) -> None:
    promises = []
    if shipment.attempt is not None:
        attempt = journal.attempts.get(shipment.attempt)
        contract = journal.board.versions(attempt.task)[attempt.version - 1].contract
        promises = promises_of(
            journal, attempt.task, contract, journal.attempts.latest_of_attempt(attempt.id)
        )
    journal.attempts.confirm(shipment, promises)


def promises_of(
    journal: Journal, task: str, contract: Contract, findings: Sequence[Finding]
) -> list[Promise]:
    tests = {finding.criterion: finding.tests for finding in findings if finding.check == "criteria"}
    authors = journal.board.authors_of_commands(task)
    return [
        Promise(task, criterion, frozenset(tests.get(criterion.id, ())), authors[command] == "user")
        for criterion, command in commanded(contract)
    ]


def wait_for_branch(shop: Workshop) -> None:
    """Moving a branch that is checked out would change what the user sees as their own edits."""
    if folder := shop.repo.branch_checked_out_at():
        text = f"{shop.repo.branch} is checked out in {folder}; shipping waits until you switch away from it"
        shop.journal.log("wait", text)
        shop.pulse.stage(text)
        while shop.repo.branch_checked_out_at():
            shop.pulse.sleep_until(time.time() + 1, lambda: shop.team.caller.check_budget(None))


def make_commit(shop: Workshop, subject: str, description: str, receipt: Receipt) -> str:
    """Write the commit into the user's repository. No branch holds it yet."""
    repo, parents = shop.repo, list(filter(None, (receipt.parent, receipt.merged)))
    shop.store.send(receipt.tree, known=[shop.store.tree(parent) for parent in parents], to=repo.git)
    message = commit_message(subject, description, receipt)
    if repo.signs_commits:
        try:
            return repo.commit(receipt.tree, parents, message, sign=True)
        except GitError as error:
            shop.journal.log(
                "note", f"the commit is unsigned, since signing failed: {line(str(error))}", receipt.task
            )
    return repo.commit(receipt.tree, parents, message, sign=False)
