"""The verified step: pull, read, red gate, delegate, prove, observe, gate, ship.

Each stage starts from what the journal holds, so the step may be entered again after any crash.
"""

from signoff._agents.replies import Claim
from signoff._checks import prove
from signoff._checks.audit import audit_by
from signoff._checks.context import Check
from signoff._checks.criteria import after_the_audit
from signoff._core.contract import Contract
from signoff._core.records import Attempt, Task
from signoff._journal.leases import Lease
from signoff._step import failures, lanes, submission
from signoff._step.attempt_start import begin, judge_again
from signoff._step.context import Workshop
from signoff._step.delegate import delegate
from signoff._step.examine import examine
from signoff._step.merge import merge
from signoff._step.receipts import Passed
from signoff._step.red_gate import red_gate


def verified_step(shop: Workshop, task: Task) -> None:
    """Take one task through one round, or through what is left of it."""
    lease = shop.journal.leases.submitted(task.id)
    _round(shop, task, lease)
    if lease:
        submission.conclude(shop, lease)


def _round(shop: Workshop, task: Task, lease: Lease | None) -> None:
    attempt = _attempt_in_flight(shop, task)
    if attempt is None:
        if lease and lease.attempt:
            return  # This submission has had its round.
        with shop.round_for(task):
            task, attempt = _open(shop, task, lease)
    elif not _claim(shop, task):
        return
    if attempt is None:
        return
    contract = shop.journal.board.contract(task)
    if attempt.stage == "working":
        attempt = delegate(shop, task, contract, attempt)
    last_promise = None
    if attempt.stage == "proving" and shop.is_current(task):
        last_promise = shop.journal.attempts.last_promise()
        attempt = _prove(shop, task, contract, attempt)
    task = task._with(lane=shop.journal.board.get(task.id).lane)
    if attempt.stage == "passed" and (reason := lanes.gate(shop, task, attempt)):
        merge(Passed(shop, task, contract, attempt, reason, last_promise))


def _claim(shop: Workshop, task: Task) -> bool:
    assert shop.pulse.run
    return shop.journal.board.claim(task.id, shop.pulse.run)


def _open(shop: Workshop, task: Task, lease: Lease | None) -> tuple[Task, Attempt | None]:
    """The task as the examiner left it, and its new attempt unless it is not to be dispatched."""
    if not _claim(shop, task):
        return task, None
    if not lease and (kept := judge_again(shop, task)):
        return task, kept
    task = examine(shop, task)
    contract = shop.journal.board.contract(task)
    if not shop.is_current(task) or not red_gate(shop, task, contract):
        return task, None
    return task, submission.take_in(shop, task, contract, lease) if lease else begin(shop, task)


def _attempt_in_flight(shop: Workshop, task: Task) -> Attempt | None:
    for attempt in shop.journal.attempts.of(task.id)[-1:]:
        if attempt.stage in ("working", "proving", "passed"):
            if attempt.version == task.version:
                return attempt
            shop.journal.attempts.update(attempt, stage="abandoned")
    return None


def _prove(shop: Workshop, task: Task, contract: Contract, attempt: Attempt) -> Attempt:
    assert attempt.candidate
    case = shop.case(contract, attempt.base, attempt.candidate, task)
    case.claimed = Claim.read(attempt.claim).commands
    audits: dict[str, Check] = {}
    if shop.recipe.audited:
        audits["audit"] = audit_by("auditor", shop.team, task, key=str(attempt.id), claim=attempt.claim)
    if lanes.lane_of(shop, task, attempt)[0] == "review" and shop.team.roster.ladder("reviewer"):
        audits["review"] = audit_by("reviewer", shop.team, task, key=str(attempt.id), claim=attempt.claim)
    if shop.recipe.audited:
        audits["files outside the project"] = after_the_audit
    # In two parts, so that no audit is paid for while a permission is missing.
    parts = filter(None, (shop.recipe.checks, audits))
    if not all(prove(case, checks, lambda name: shop.pulse.stage(f"checking: {name}")) for checks in parts):
        return failures.fail(shop, task, attempt, case.findings)
    with shop.journal.transaction():
        case.findings += submission.caveats(attempt)
        shop.journal.attempts.report(case.findings, task=task.id, attempt=attempt.id)
        return shop.journal.attempts.update(attempt, stage="passed")
