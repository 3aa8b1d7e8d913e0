"""Briefing an executor, and making a candidate of what it leaves in its clone."""

from typing import Any

from signoff._core.contract import Contract, locked_files
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import clip
from signoff._roles.replies import Claim
from signoff._step import desktop, setback
from signoff._step.workshop import Workshop

_MAX_CLAIM = 20_000


def begin(shop: Workshop, task: Task) -> Attempt:
    """Open an attempt at the branch's tip, on top of the last candidate if that is worth continuing."""
    attempts, base = shop.journal.attempts, shop.store.tip()
    standing = shop.journal.board.standing(task.id)
    last = next(reversed(attempts.of(task.id)), None)
    findings = attempts.latest_of_attempt(last.id) if last else []
    unaudited = last and last.version == task.version and setback.is_void(findings)
    causes = {finding.check for finding in findings if finding.outcome != "pass"}
    promising = (
        last and last.id > standing.since and not standing.afresh and causes <= shop.recipe.worth_continuing
    )
    start = None
    # Work under other terms may not have gone through the applications.
    unbound = last and last.version != task.version and shop.journal.board.contract(task).desktop_only
    if last and last.candidate and (unaudited or promising) and not unbound:
        start, _ = shop.store.rebase(last.candidate, base=last.base, onto=base)
    with shop.journal.transaction():
        shop.journal.runs.charge_round(task.id)
        attempt = attempts.begin(task, base=base, start=start or base)
        if last and start and unaudited:
            return _with_candidate(shop, attempt, start, stage="proving", claim=last.claim, agent=last.agent)
        return attempt


def delegate(shop: Workshop, task: Task, contract: Contract, attempt: Attempt) -> Attempt:
    store, recipe, locked = shop.store, shop.recipe, locked_files(contract)

    desktop.require(shop, task, contract)

    def variables() -> dict[str, Any]:
        return ({} if recipe.blind else _brief(shop, task, contract, attempt)) | recipe.brief(task, attempt)

    reply = shop.team.execute(
        recipe.role,
        f"executor:{attempt.id}",
        task.id,
        rung=shop.journal.board.standing(task.id).rung,
        commit=(
            store.vary(attempt.start, dict.fromkeys(locked))
            if recipe.blind
            else store.with_files(attempt.start, locked)
        ),
        contract=contract,
        variables=variables,
    )
    assert reply.tree
    candidate = _candidate(shop, reply.tree, attempt.base, locked)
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


def _candidate(shop: Workshop, tree: str, base: str, locked: dict[str, str]) -> str:
    """One commit on the base: what the recipe admits of the agent's files, and the locked tests."""
    store, admits = shop.store, shop.recipe.admits
    left = store.commit(tree, [base])
    undone = {edit.path: edit.old for edit in store.edits(base, left) if not admits(edit)} if admits else {}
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
    asked = [f"Asked: {r.text}" for r in journal.inbox.of(task.id) if r.state == "answered" and not r.subject]
    return shop.team.about(task, contract) | {
        "locked": sorted(locked_files(contract)),
        "suite": shop.settings(attempt.base).suite,
        "notes": asked + journal.goals.messages(task.goal, task.id),
        "brief": standing.brief,
        "failures": setback.history(journal, task) if standing.afresh else [],
        "findings": [
            f
            for last in earlier[-1:]
            for f in journal.attempts.latest_of_attempt(last.id)
            if f.outcome != "pass"
        ],
        "carried": attempt.start != attempt.base,
    }
