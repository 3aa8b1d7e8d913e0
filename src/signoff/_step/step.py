"""The verified step: claim a task, run the red gate, call the executor, check, audit, get approval, ship.

Each part starts from what the journal holds, so the step can be entered again after any crash.
"""

from signoff._agents.replies import Claim
from signoff._checks import prove
from signoff._checks.audit import audit_by
from signoff._checks.context import Check
from signoff._checks.criteria import after_the_audit
from signoff._checks.formatting import reformatted
from signoff._checks.side_by_side import beside_the_audit
from signoff._core.contract import Contract
from signoff._core.records import Attempt, Task, lacks_only_permissions
from signoff._core.text import summarize_list
from signoff._journal.leases import Lease
from signoff._step import failures, lanes, left_out, submission
from signoff._step.attempt_start import begin, recheck_last_candidate, with_candidate
from signoff._step.context import RunContext
from signoff._step.delegate import delegate
from signoff._step.examine import examine
from signoff._step.merge import merge
from signoff._step.receipts import Passed
from signoff._step.red_gate import red_gate


def verified_step(run: RunContext, task: Task) -> None:
    """Take one task through one round, or through what is left of it."""
    lease = run.journal.leases.submitted(task.id)
    _round(run, task, lease)
    if lease:
        submission.update_lease(run, lease)


def _round(run: RunContext, task: Task, lease: Lease | None) -> None:
    attempt = _attempt_in_flight(run, task)
    if attempt is None:
        if lease and lease.attempt:
            return  # This submission has had its round.
        with run.reserve_round(task):
            task, attempt = _open_attempt(run, task, lease)
    elif not _claim(run, task):
        return
    if attempt is None:
        return
    contract = run.journal.board.contract(task)
    if attempt.stage == "working":
        attempt = delegate(run, task, contract, attempt)
    if attempt.stage == "proving" and run.is_current(task):
        if not run.options.before_proof(task, attempt):
            return
        attempt = _formatted(run, task, contract, run.journal.attempts.get(attempt.id))
    last_regression_check = None
    if attempt.stage == "proving" and run.is_current(task):
        last_regression_check = run.journal.attempts.last_regression_check()
        attempt = _prove(run, task, contract, attempt)
    task = task._with(lane=run.journal.board.get(task.id).lane)
    if attempt.stage == "passed" and (reason := lanes.approval_reason(run, task, attempt)):
        merge(Passed(run, task, contract, attempt, reason, last_regression_check))


def _claim(run: RunContext, task: Task) -> bool:
    assert run.monitor.run
    return run.journal.board.claim(task.id, run.monitor.run)


def _open_attempt(run: RunContext, task: Task, lease: Lease | None) -> tuple[Task, Attempt | None]:
    """Claim the task and open an attempt.

    Returns the task, which the examiner may have amended, and the attempt, or None if no work should start.
    """
    if not _claim(run, task):
        return task, None
    if not lease and (rechecked := recheck_last_candidate(run, task)):
        return task, rechecked
    task = examine(run, task)
    contract = run.journal.board.contract(task)
    if not run.is_current(task) or not red_gate(run, task, contract):
        return task, None
    return task, submission.attempt_from_submission(run, task, contract, lease) if lease else begin(run, task)


def _attempt_in_flight(run: RunContext, task: Task) -> Attempt | None:
    """The task's unfinished attempt, if any. One made under an older contract is abandoned instead."""
    for attempt in run.journal.attempts.of(task.id)[-1:]:
        if attempt.stage in ("working", "proving", "passed"):
            if attempt.version == task.version:
                return attempt
            run.journal.attempts.update(attempt, stage="abandoned")
    return None


def _formatted(run: RunContext, task: Task, contract: Contract, attempt: Attempt) -> Attempt:
    is_wanted = run.config.checks.format and "lint" in run.options.checks and not contract.desktop_only
    if not (is_wanted and attempt.stage == "proving" and attempt.candidate):
        return attempt
    run.monitor.stage("formatting")
    if not (files := reformatted(run.check_context(contract, attempt.base, attempt.candidate, task))):
        return attempt
    run.journal.log("note", f"formatted {summarize_list(sorted(files))}", task.id)
    candidate = run.store.commit(run.store.with_changes(attempt.candidate, files), [attempt.base])
    return with_candidate(run, attempt, candidate)


def _shipped_since(run: RunContext, base: str) -> set[str]:
    tip = run.store.tip()
    commits = run.repo.git.output_or_none("rev-list", f"{base}..{tip}") if tip != base else None
    return {task.id for task in run.journal.board.shipped_as(commits.split())} if commits else set()


def _prove(run: RunContext, task: Task, contract: Contract, attempt: Attempt) -> Attempt:
    def announce(name: str) -> None:
        run.monitor.stage(f"checking: {name}")

    assert attempt.candidate
    context = run.check_context(
        contract, attempt.base, attempt.candidate, task, claimed=Claim.read(attempt.claim).commands
    )
    context.runner = run.kept_proofs.take(attempt, run.journal.board) or context.runner
    later = _shipped_since(run, attempt.base)  # The merge queue runs their checks, where they can pass.
    context.regression_checks = [check for check in context.regression_checks if check.task not in later]
    context.findings += left_out.caveats(run.journal, task)
    audits: dict[str, Check] = {}
    if run.options.audited:
        audits["audit"] = audit_by("auditor", run.roles, task, key=str(attempt.id), claim=attempt.claim)
    if lanes.lane_of(run, task, attempt)[0] == "review" and run.roles.assignments.agents_for("reviewer"):
        audits["review"] = audit_by("reviewer", run.roles, task, key=str(attempt.id), claim=attempt.claim)
    if run.options.audited:
        audits["files outside the project"] = after_the_audit
    # In two parts, so that no audit is paid for while a permission is missing.
    context.may_defer = bool(audits) and run.may_run_checks_at_once
    passed = not run.options.checks or prove(context, run.options.checks, announce)
    if passed and audits:
        with beside_the_audit(context, run.options.checks):
            passed = prove(context, audits, announce)
    if not passed or any(finding.outcome != "pass" for finding in context.findings):
        if lacks_only_permissions(context.findings):
            run.kept_proofs.keep(attempt, context.runner, limit=run.jobs)
        return failures.fail(run, task, attempt, context.findings)
    with run.journal.transaction():
        context.findings += submission.caveats(attempt)
        run.journal.attempts.report(context.findings, task=task.id, attempt=attempt.id)
        return run.journal.attempts.update(attempt, stage="passed")
