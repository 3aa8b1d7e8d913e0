"""Chooses how a task's next attempt starts: at the base, on the last patch, or by rechecking that patch."""

from signoff._core.contract import criteria_with_commands, locked_files
from signoff._core.permissions import Permissions, allows
from signoff._core.records import Attempt, Finding, Task, lacks_only_permissions, needs_of
from signoff._host import patches
from signoff._step import failures
from signoff._step.context import RunContext


def begin(run: RunContext, task: Task) -> Attempt:
    """Open an attempt at the branch's tip, on top of the last candidate if that is worth continuing."""
    base, last = run.store.tip(), _last_with_candidate(run, task)
    start = None
    if last and _is_worth_continuing(run, task, last):
        start = _rebase_last_patch(run, task, last, base)
    with run.journal.transaction():
        run.journal.runs.charge_round(task.id)
        return run.journal.attempts.begin(task, base=base, start=start or base)


def recheck_last_candidate(run: RunContext, task: Task) -> Attempt | None:
    """Open an attempt that checks the last candidate again, without calling an executor.

    Returns None unless the candidate was stopped for a reason outside it: a permission that has since been
    granted, an audit that gave no result, an amendment to the contract, or the loss of its shipped commit.
    """
    journal, last = run.journal, _last_with_candidate(run, task)
    if last is None:
        return None
    findings = journal.attempts.latest_of_attempt(last.id)
    amended = last.version != task.version
    unaudited = not amended and failures.is_audit_unavailable(findings)
    permitted = lacks_only_permissions(findings) and _permissions_were_granted(run, task, last)
    had_passed = last.stage == "shipped" or (amended and last.stage == "abandoned" and bool(findings))
    if not (permitted or unaudited or had_passed or _failed_only_replaced_checks(run, task, last)):
        return None
    base, locked = run.store.tip(), locked_files(journal.board.contract(task))
    if (start := _rebase_last_patch(run, task, last, base)) is None:
        return None
    candidate = run.store.commit(run.store.with_files(start, locked), [base])
    with journal.transaction():
        if not permitted:
            journal.runs.charge_round(task.id)
        if not unaudited:
            journal.attempts.update(last, signature=failures.EXCUSED)
        attempt = journal.attempts.begin(task, base=base, start=candidate)
        journal.log("note", "the last patch is judged again, with no new executor call", task.id)
        return with_candidate(run, attempt, candidate, stage="proving", claim=last.claim, agent=last.agent)


def _last_with_candidate(run: RunContext, task: Task) -> Attempt | None:
    board, last = run.journal.board, next(reversed(run.journal.attempts.of(task.id)), None)
    if not (last and last.candidate):
        return None
    # Work done under another version of the contract may not have gone through the desktop applications.
    return None if last.version != task.version and board.contract(task).desktop_only else last


def _rebase_last_patch(run: RunContext, task: Task, last: Attempt, base: str) -> str | None:
    """Rebase the last patch onto `base`, without the locked tests that the contract has since dropped.

    Returns None on a conflict.
    """
    assert last.candidate
    store, versions = run.store, run.journal.board.versions(task.id)
    lost = locked_files(versions[last.version - 1].contract).keys() - locked_files(versions[-1].contract)
    patch = store.with_changes(last.candidate, {path: store.entries(last.base).get(path) for path in lost})
    return store.rebase(patch, base=last.base, onto=base)[0]


def _permissions_were_granted(run: RunContext, task: Task, last: Attempt) -> bool:
    """Whether every missing permission has been granted. Always True if the user has edited the contract.

    An agent's amendment must add a permission and remove none. Checking again costs no round, so the agent
    could otherwise repeat it for ever.
    """
    old, *since = run.journal.board.versions(task.id)[last.version - 1 :]
    old_permissions = Permissions(**old.contract.model_dump(include={"may_change", "scope", "keep_green"}))
    if any(version.author == "user" for version in since):
        return True
    findings = run.journal.attempts.latest_of_attempt(last.id)
    lacked = not allows(old.contract, needs_of(findings) or old_permissions)
    has_changed = (since and lacked) or any(map(run.journal.attempts.is_retired, findings))
    kept_the_rest = allows(run.journal.board.contract(task), old_permissions)
    return bool(has_changed) and kept_the_rest and not unresolved_findings(run, task, last)


def _failed_only_replaced_checks(run: RunContext, task: Task, last: Attempt) -> bool:
    """Whether the commands that refused the candidate have since been taken out of the contract."""
    versions = run.journal.board.versions(task.id)
    commands = {command for _, command in criteria_with_commands(versions[-1].contract)}
    replaced = {
        c.id
        for c, command in criteria_with_commands(versions[last.version - 1].contract)
        if command not in commands
    }
    failed = unresolved_findings(run, task, last)
    return bool(failed) and all(finding.criterion in replaced for finding in failed)


def unresolved_findings(run: RunContext, task: Task, attempt: Attempt) -> list[Finding]:
    """The attempt's failed findings, except those whose permission has been granted or is not needed."""
    contract, stated = run.journal.board.contract(task), run.journal.board.users_terms(task.id)

    def is_granted(needs: Permissions | None) -> bool:
        terms = stated if needs and needs.from_user else contract
        return bool(needs and terms and allows(terms, needs))

    findings = run.journal.attempts.latest_of_attempt(attempt.id)
    failed = (finding for finding in findings if finding.outcome != "pass")
    return [f for f in failed if not (is_granted(f.needs) or run.journal.attempts.is_retired(f))]


def _is_worth_continuing(run: RunContext, task: Task, last: Attempt) -> bool:
    retry_state, amended = run.journal.board.retry_state(task.id), last.version != task.version
    causes = {finding.check for finding in unresolved_findings(run, task, last)}
    may_continue = amended or (last.id > retry_state.since and not retry_state.from_base)
    return may_continue and causes <= run.options.resume_after


def with_candidate(run: RunContext, attempt: Attempt, candidate: str, **columns: str) -> Attempt:
    """Record `candidate` and its patch hash on the attempt, and keep both in the store."""
    kept = patches.as_tree(run.store, run.store.edits(attempt.base, candidate))
    run.store.set_refs({f"candidates/{attempt.id}": candidate, f"patches/{attempt.id}": kept})
    changed = run.store.tree(candidate) != run.store.tree(attempt.base)
    patch = run.store.patch_hash(attempt.base, candidate) if changed else ""
    return run.journal.attempts.update(attempt, candidate=candidate, patch=patch, **columns)
