"""Shipping: journal the decision, then move the branch by compare-and-swap."""

import time
from collections.abc import Sequence

from signoff._checks import prove
from signoff._core.contract import Contract, Criterion, commanded, hash_of
from signoff._core.receipt import Proof, Receipt, commit_message
from signoff._core.records import Attempt, Finding, Strength, Task
from signoff._core.text import digest, line, some
from signoff._host.git import GitError
from signoff._host.repo import Repo
from signoff._journal import Journal
from signoff._journal.attempts import Promise, Shipment
from signoff._journal.research import Notebook
from signoff._roles.replies import Claim
from signoff._step import setback
from signoff._step.workshop import Workshop

START = "branch start"
_JUDGEMENTS = ("audit", "review")


def ship(shop: Workshop, task: Task, contract: Contract, attempt: Attempt, gate: str) -> None:
    while attempt.stage == "passed" and shop.is_current(task):
        wait_for_branch(shop)
        if (tip := shop.store.tip()) != attempt.base:
            attempt = _rebase(shop, task, contract, attempt, tip)
            continue
        shop.pulse.stage("shipping")
        receipt = _receipt(shop, task, contract, attempt, gate)
        title = shop.recipe.title(task, attempt)
        commit = make_commit(shop, f"{task.id}: {title}", Claim.read(attempt.claim).description, receipt)
        shipment = Shipment(commit, attempt.id, receipt)
        with shop.journal.transaction():
            if not shop.is_current(task):
                return
            shop.journal.attempts.intend(shipment)
        shop.repo.move_branch(commit, expected=receipt.parent)
        settle(shop.journal, shop.repo)


def settle(journal: Journal, repo: Repo) -> None:
    """Bring the journal in line with git: a decision to ship stands if the branch holds its commit."""
    for shipment in journal.attempts.pending():
        tip = repo.tip()
        if not tip or not (tip == shipment.commit or repo.git.contains(tip, shipment.commit)):
            journal.attempts.retract(shipment.commit)
        else:
            confirm(journal, shipment)


def confirm(journal: Journal, shipment: Shipment) -> None:
    promises = []
    if shipment.attempt is not None:
        attempt = journal.attempts.get(shipment.attempt)
        contract = journal.board.versions(attempt.task)[attempt.version - 1].contract
        promises = promises_of(attempt.task, contract, journal.attempts.latest_of_attempt(attempt.id))
    journal.attempts.confirm(shipment, promises)


def promises_of(task: str, contract: Contract, findings: Sequence[Finding]) -> list[Promise]:
    tests = {finding.criterion: finding.tests for finding in findings if finding.check == "criteria"}
    return [
        Promise(task, criterion, frozenset(tests.get(criterion.id, ())))
        for criterion, _ in commanded(contract)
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


def _rebase(shop: Workshop, task: Task, contract: Contract, attempt: Attempt, tip: str) -> Attempt:
    """Prove the same patch on the new tip. The audit judged the patch, so it stands."""
    assert attempt.candidate
    attempts = shop.journal.attempts
    candidate, conflicts = shop.store.rebase(attempt.candidate, base=attempt.base, onto=tip)
    if candidate is None:
        summary = f"the branch moved, and the change now conflicts in {some(conflicts)}"
        return setback.fail(shop, task, attempt, [Finding(check="rebase", outcome="fail", summary=summary)])
    shop.journal.log("branch", "the branch moved; proving the change again on its new tip", task.id)
    case = shop.case(contract, tip, candidate, task)
    if not prove(case, shop.recipe.checks, lambda name: shop.pulse.stage(f"checking again: {name}")):
        return setback.fail(shop, task, attempt, case.findings)
    judgements = [f._with(id=0) for f in attempts.latest_of_attempt(attempt.id) if f.check in _JUDGEMENTS]
    shop.store.pin(f"rebased/{attempt.id}", candidate)
    with shop.journal.transaction():
        attempts.report([*case.findings, *judgements], task=task.id, attempt=attempt.id)
        return attempts.update(attempt, base=tip, candidate=candidate)


def _receipt(shop: Workshop, task: Task, contract: Contract, attempt: Attempt, gate: str) -> Receipt:
    assert attempt.candidate
    findings, settings = shop.journal.attempts.latest_of_attempt(attempt.id), shop.settings(attempt.base)
    suite = [f.summary for f in findings if f.check == "suite" and not f.caveat]
    measured = Notebook(shop.journal).measured(attempt.id)
    proofs = [_proof(criterion, findings) for criterion in contract.criteria]
    if measured:
        proofs[0] = proofs[0]._with(proof="measured")
    return Receipt(
        task=task.id,
        parent=shop.store.real(attempt.base),
        tree=shop.store.tree(attempt.candidate),
        start=shop.journal.recall(START) or None,
        contract=hash_of(contract),
        version=task.version,
        keep_green=contract.keep_green,
        criteria=tuple(proofs),
        may_change=contract.may_change,
        setup=settings.setup,
        suite=settings.suite or None,
        suite_result="".join(suite),
        measured=measured,
        executor=attempt.agent,
        auditor="".join(f.agent or "" for f in findings if f.check == "audit"),
        gate=gate,
        sandbox=shop.bench.site.sandbox.name,
        caveats=tuple(dict.fromkeys(finding.summary for finding in findings if finding.caveat)),
    )


def _proof(criterion: Criterion, findings: Sequence[Finding]) -> Proof:
    reds = [finding for finding in findings if finding.check == "red"]
    proof: Strength = "held"
    if not criterion.command or any(finding.caveat for finding in reds):
        proof = "audited"
    elif any(finding.criterion == criterion.id for finding in reds):
        proof = "proved"
    if criterion.hidden:
        return Proof(id=criterion.id, proof=proof, hidden=digest(criterion.model_dump_json()))
    return Proof(
        id=criterion.id,
        proof=proof,
        text=line(criterion.text, 120),
        command=criterion.command,
        locked=tuple(criterion.files),
    )
