"""Briefing an executor, and making a candidate of what it leaves in its clone."""

from collections.abc import Collection
from typing import Any

from signoff._core.contract import Contract, commanded, locked_files
from signoff._core.permissions import Permissions, allows
from signoff._core.records import Attempt, Finding, Task, lacks_only_permissions
from signoff._core.text import clip
from signoff._roles.replies import Claim
from signoff._roles.request import notes_for, request_for
from signoff._step import desktop, red_gate, setback
from signoff._step.workshop import Workshop

_MAX_CLAIM = 20_000


def begin(shop: Workshop, task: Task) -> Attempt:
    """Open an attempt at the branch's tip, on top of the last candidate if that is worth continuing."""
    base, last = shop.store.tip(), _last_with_work(shop, task)
    start = None
    if last and last.candidate and _is_promising(shop, task, last):
        start, _ = shop.store.rebase(last.candidate, base=last.base, onto=base)
    with shop.journal.transaction():
        shop.journal.runs.charge_round(task.id)
        return shop.journal.attempts.begin(task, base=base, start=start or base)


def judge_again(shop: Workshop, task: Task) -> Attempt | None:
    """A new attempt of the last candidate, with no executor, if what refused it was not its own fault."""
    journal, last = shop.journal, _last_with_work(shop, task)
    if not (last and last.candidate):
        return None
    findings = journal.attempts.latest_of_attempt(last.id)
    amended = last.version != task.version
    unaudited = not amended and setback.is_void(findings)
    permitted = lacks_only_permissions(findings) and _has_all_it_needs(shop, task, last)
    had_passed = amended and last.stage == "abandoned" and bool(findings)
    if not (permitted or unaudited or had_passed or _failed_only_replaced_checks(shop, task, last)):
        return None
    base, locked = shop.store.tip(), locked_files(journal.board.contract(task))
    start, _ = shop.store.rebase(last.candidate, base=last.base, onto=base)
    if start is None:
        return None
    candidate = shop.store.commit(shop.store.with_files(start, locked), [base])
    with journal.transaction():
        if not permitted:
            journal.runs.charge_round(task.id)
        if not unaudited:
            journal.attempts.update(last, signature=setback.EXCUSED)
        attempt = journal.attempts.begin(task, base=base, start=candidate)
        journal.log("note", "the last patch is judged again, with no new executor call", task.id)
        return _with_candidate(shop, attempt, candidate, stage="proving", claim=last.claim, agent=last.agent)


def _last_with_work(shop: Workshop, task: Task) -> Attempt | None:
    board, last = shop.journal.board, next(reversed(shop.journal.attempts.of(task.id)), None)
    if not (last and last.candidate):
        return None
    # Work under other terms may not have gone through the applications.
    return None if last.version != task.version and board.contract(task).desktop_only else last


def _has_all_it_needs(shop: Workshop, task: Task, last: Attempt) -> bool:
    """Whether all that was missing is granted. The user's own edit is tried in any case.

    An agent must not have taken another permission away, or its grants could go round in a circle for free.
    """
    old, *since = shop.journal.board.versions(task.id)[last.version - 1 :]
    had = Permissions(**old.contract.model_dump(include={"may_change", "scope", "keep_green"}))
    if any(version.author == "user" for version in since):
        return True
    return not _standing_objections(shop, task, last) and allows(shop.journal.board.contract(task), had)


def _failed_only_replaced_checks(shop: Workshop, task: Task, last: Attempt) -> bool:
    """Whether the commands that refused the candidate have since been taken out of the contract."""
    versions = shop.journal.board.versions(task.id)
    commands = {command for _, command in commanded(versions[-1].contract)}
    replaced = {
        c.id for c, command in commanded(versions[last.version - 1].contract) if command not in commands
    }
    failed = _standing_objections(shop, task, last)
    return bool(failed) and all(finding.criterion in replaced for finding in failed)


def _standing_objections(shop: Workshop, task: Task, attempt: Attempt) -> list[Finding]:
    """What refused the attempt, but for the permissions that have been granted, or have become needless."""
    contract, stated = shop.journal.board.contract(task), shop.journal.board.users_terms(task.id)

    def is_granted(needs: Permissions | None) -> bool:
        terms = stated if needs and needs.from_user else contract
        return bool(needs and terms and allows(terms, needs))

    findings = shop.journal.attempts.latest_of_attempt(attempt.id)
    failed = (finding for finding in findings if finding.outcome != "pass")
    return [f for f in failed if not (is_granted(f.needs) or shop.journal.attempts.is_retired(f))]


def _is_promising(shop: Workshop, task: Task, last: Attempt) -> bool:
    standing, amended = shop.journal.board.standing(task.id), last.version != task.version
    causes = {finding.check for finding in _standing_objections(shop, task, last)}
    on_this_try = amended or (last.id > standing.since and not standing.afresh)
    return on_this_try and causes <= shop.recipe.worth_continuing


def delegate(shop: Workshop, task: Task, contract: Contract, attempt: Attempt) -> Attempt:
    store, recipe, locked = shop.store, shop.recipe, locked_files(contract)

    desktop.require(shop, task, contract)

    request = request_for(shop.journal, task, contract)

    def variables() -> dict[str, Any]:
        own = {} if recipe.blind else _brief(shop, task, contract, attempt) | request.variables
        return own | recipe.brief(task, attempt)

    reply = shop.team.execute(
        recipe.role,
        f"executor:{attempt.id}",
        task.id,
        rung=shop.journal.board.standing(task.id).rung,
        commit=(
            store.vary(attempt.start, dict.fromkeys(locked))
            if recipe.blind
            else store.with_files(attempt.start, locked | request.files)
        ),
        contract=contract,
        variables=variables,
    )
    assert reply.tree
    candidate = _candidate(shop, reply.tree, attempt.base, locked, lent=request.files)
    claim = Claim.read(reply.text)
    with shop.journal.transaction():
        attempt = _with_candidate(
            shop,
            attempt,
            candidate,
            claim=clip(reply.text, _MAX_CLAIM),
            agent=reply.agent,
        )
        stalled = reply.fault and reply.fault.kind == "loop"
        if contract.desktop and (refused := desktop.refusal(shop, attempt, reply)):
            return desktop.fail(shop, task, attempt, refused, stalled=bool(stalled))
        if reply.fault:
            summary = setback.FAULTS[reply.fault.kind]
            failure = Finding(check="executor", outcome="error", summary=summary, output=reply.fault.message)
            return setback.fail(shop, task, attempt, [failure], stall=summary if stalled else None)
        if claim.blocked or claim.question:
            return setback.hand_back(shop, task, attempt, claim)
        return shop.journal.attempts.update(attempt, stage="proving")


def _candidate(shop: Workshop, tree: str, base: str, locked: dict[str, str], *, lent: Collection[str]) -> str:
    """One commit on the base: what the recipe admits of the agent's files, and the locked tests.

    The files that were `lent` to the agent for reading are left out.
    """
    store, admits = shop.store, shop.recipe.admits
    left = store.commit(tree, [base])
    undone = {edit.path: edit.old for edit in store.edits(base, left) if not admits(edit)} if admits else {}
    undone |= {path: store.entries(base).get(path) for path in lent}
    final = store.vary(left, undone | {path: store.write(text) for path, text in locked.items()})
    return left if final == left else store.commit(store.tree(final), [base])


def _with_candidate(shop: Workshop, attempt: Attempt, candidate: str, **columns: str) -> Attempt:
    shop.store.pin(f"candidates/{attempt.id}", candidate)
    changed = shop.store.tree(candidate) != shop.store.tree(attempt.base)
    patch = shop.store.patch_hash(attempt.base, candidate) if changed else ""
    return shop.journal.attempts.update(attempt, candidate=candidate, patch=patch, **columns)


def _brief(shop: Workshop, task: Task, contract: Contract, attempt: Attempt) -> dict[str, Any]:
    journal = shop.journal
    standing = journal.board.standing(task.id)
    earlier = [other for other in journal.attempts.of(task.id) if other.stage == "failed"]
    touched = [edit.path for edit in shop.store.edits(attempt.base, attempt.start)]
    return shop.team.about(task, contract, paths=touched) | {
        "locked": sorted(locked_files(contract)),
        "suite": shop.settings(attempt.base).suite,
        "notes": notes_for(journal, task),
        "green_checks": [
            f for f in journal.attempts.gate_findings(task.id)[-1:] if f.check == red_gate.NOT_DONE
        ],
        "brief": standing.brief,
        "failures": setback.history(journal, task) if standing.afresh else [],
        "findings": _standing_objections(shop, task, earlier[-1]) if earlier else [],
        "carried": attempt.start != attempt.base,
    }
