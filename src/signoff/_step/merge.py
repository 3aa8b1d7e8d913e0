"""The merge queue's work: changes that passed on an older tip are proved again where they would ship.

Several are stacked, and the suite runs once, on top. A stack that fails is halved, until it holds or one
change is left to blame.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from signoff._checks import PROOF, chosen, earlier, prove
from signoff._checks.context import Case
from signoff._core.contract import LANES, Contract
from signoff._core.files import is_runner, paths_named
from signoff._core.records import Finding, lacks_only_permissions, needs_of
from signoff._core.text import count, some
from signoff._journal.attempts import Promise
from signoff._step import failures
from signoff._step.lanes import lane_of
from signoff._step.receipts import Passed, Proved
from signoff._step.ship import promises_of, ship, wait_for_branch

_ON_THE_PATCH = frozenset({"flaky", "control", "claims", "knock-out"})
"""Like the audit, these judged the patch, which a clean rebase leaves as it was."""
_ON_THE_WHOLE = ("quick", "suite", "earlier")
BATCH = Contract(title="A batch")


def merge(passed: Passed) -> None:
    """Return once the change has shipped, or has been sent back."""
    shop = passed.shop
    shop.pulse.stage("in the merge queue")
    shop.queue.join(passed.task.id, passed, _serve, shop.pulse.beat)


def _serve(waiting: Sequence[Passed]) -> list[str]:
    """Ship or refuse something, and name the tasks that have left the queue."""
    shop = waiting[0].shop
    if shop.repo.branch_checked_out_at():
        wait_for_branch(shop)
        return []  # Others may have come meanwhile.
    if not (gone := _gone(waiting)):
        promised = shop.journal.attempts.last_promise()
        stack = _next_stack(waiting, shop.store.tip())
        took_time = any(layer.base != layer.passed.attempt.base for layer in stack)
        if stack and not (took_time and shop.repo.branch_checked_out_at()):
            ship(shop, stack, promised)
        gone = _gone(waiting)
    return gone


def _gone(waiting: Sequence[Passed]) -> list[str]:
    return [one.task.id for one in waiting if not one.stands()]


def _next_stack(waiting: Sequence[Passed], tip: str) -> list[Proved]:
    for one in waiting:
        if one.attempt.base == tip and one.attempt.candidate:
            if one.last_promise is None:  # Its checks may read something that has changed since.
                return _alone(one, tip)
            fresh = Proved(one, tip, one.attempt.candidate, _findings(one))
            return [fresh] if _keeps_promises(fresh) else _alone(one, tip)
    stack = _stack(waiting, tip)
    while len(stack) > 1:
        if found := _together(stack):
            return [replace(layer, findings=_renewed(layer.findings, found)) for layer in stack]
        stack = stack[: len(stack) // 2]
    return _alone(waiting[0], tip)


def _keeps_promises(fresh: Proved) -> bool:
    """Another job may have found its task already done since this was proved. That moves no branch."""
    one, shop = fresh.passed, fresh.passed.shop
    newer = shop.journal.attempts.promises(after=one.last_promise or 0)
    if not newer or "earlier" not in shop.recipe.checks:
        return True
    case = shop.case(one.contract, fresh.base, fresh.candidate, one.task)
    case.promises = newer
    return all(finding.outcome == "pass" for finding in earlier.check(case))


def _alone(one: Passed, tip: str) -> list[Proved]:
    shop, task, attempt = one.shop, one.task, one.attempt
    assert attempt.candidate
    candidate, conflicts = shop.store.rebase(attempt.candidate, base=attempt.base, onto=tip)
    if candidate is None:
        failures.conflict(shop, task, attempt, conflicts)
        return []
    moved = tip != attempt.base
    if moved:
        shop.journal.log("branch", "the branch moved; proving the change again on its new tip", task.id)
    case = shop.case(one.contract, tip, candidate, task)
    if proved := _again(one, case):
        return [proved]
    failures.fail(shop, task, attempt, [_moved(case), *case.findings] if moved else case.findings)
    return []


def _moved(case: Case) -> Finding:
    summary = "it passed by itself, but the branch has moved, and the two fail together"
    summary += f": {failures.cause(case.findings)}"
    needs = needs_of(case.findings) if lacks_only_permissions(case.findings) else None
    return Finding(check="together", outcome="fail", summary=summary, needs=needs)


def _stack(waiting: Sequence[Passed], tip: str) -> list[Proved]:
    """The oldest change, and each later one that fits on top and whose own commands pass there."""
    # What one task's may_change frees, the checks on top of a stack would free for all.
    batched = [one for one in waiting if one.shop.recipe.batched and not one.contract.may_change]
    if len(batched) < 2 or batched[0] is not waiting[0] or not _can_judge_a_stack(waiting[0], tip):
        return []
    stack: list[Proved] = []
    for one in batched:
        if layer := _layer(one, stack[-1].candidate if stack else tip, stack):
            stack.append(layer)
        elif not stack:
            break
    return stack


def _can_judge_a_stack(one: Passed, tip: str) -> bool:
    """Not while it has no code or no working suite: each change may bring what guards it from the next."""
    case = one.shop.case(BATCH, tip, tip)
    if case.change.founding:
        return False
    command = case.settings.suite
    suite = case.bench.once_green(tip, command) or case.bench.run(tip, command) if command else None
    return suite is None or suite.passed or bool(suite.passing)


def _layer(one: Passed, base: str, below: Sequence[Proved]) -> Proved | None:
    shop, attempt = one.shop, one.attempt
    assert attempt.candidate
    candidate, _ = shop.store.rebase(attempt.candidate, base=attempt.base, onto=base)
    if candidate is None or (below and shop.settings(base) != shop.settings(below[0].base)):
        return None
    case = shop.case(one.contract, base, candidate, one.task)
    promises = [promise for layer in below for promise in _promises(layer)]
    case.promises = [*case.promises, *promises]
    named = {path for promise in promises for path in paths_named(promise.criterion.command or "")}
    # Only the check of done tasks can tell whether this bends what judges the changes below.
    if below and any(
        is_runner(edit.path) or edit.path in named or (edit.old and case.change.judges(edit.path))
        for edit in case.change.edits
    ):
        return None
    return _again(one, case, but=_ON_THE_WHOLE)


def _again(one: Passed, case: Case, but: Collection[str] = ()) -> Proved | None:
    shop, attempt, before = one.shop, one.attempt, _findings(one)
    assert attempt.candidate
    # A rebase follows renames, and drops what the branch has already.
    same_files = case.change.paths == {e.path for e in shop.store.edits(attempt.base, attempt.candidate)}
    lane, why = lane_of(shop, one.task, attempt._with(base=case.base, candidate=case.candidate))
    if LANES.index(lane) > LANES.index(lane_of(shop, one.task, attempt)[0]):
        case.findings.append(Finding(check="approval", outcome="fail", summary=f"now {why}"))
        return None
    never_red = any(finding.check == "red" and finding.caveat for finding in before)
    skipped = {*but, *(_ON_THE_PATCH if same_files and not never_red else ())}
    checks = {name: check for name, check in shop.recipe.checks.items() if name not in skipped}
    if case.base == attempt.base:  # What a loop's own checks measured is not measured again.
        checks = {name: check for name, check in checks.items() if name in PROOF}
    if not prove(case, checks, lambda name: shop.pulse.stage(f"checking {one.task.id} again: {name}")):
        return None
    kept = [finding for finding in before if finding.check not in checks]
    return Proved(one, case.base, case.candidate, _renewed(kept, case.findings))


def _together(stack: Sequence[Proved]) -> list[Finding]:
    """What the checks of the whole project find on top of the stack. Nothing, if any fails."""
    shop, top = stack[0].passed.shop, stack[-1].candidate
    tasks = [layer.passed.task.id for layer in stack]
    what = f"{count(len(tasks), 'change')} together ({some(tasks)})"
    shop.journal.log("branch", f"the branch moved; proving {what} on its new tip")
    case = shop.case(BATCH, stack[0].base, top)
    shop.pulse.stage(f"checking {what}")
    if all(_survives(layer, case) for layer in stack[:-1]) and prove(case, chosen(*_ON_THE_WHOLE)):
        return case.findings
    shop.journal.log("branch", f"{what} fail; splitting them")
    return []


def _promises(layer: Proved) -> list[Promise]:
    one = layer.passed
    return promises_of(one.shop.journal, one.task.id, one.contract, layer.findings)


def _survives(layer: Proved, top: Case) -> bool:
    results = ((top.run(top.candidate, promise.criterion), promise.tests) for promise in _promises(layer))
    return all(result.passed and not result.lacks(tests) for result, tests in results)


def _findings(one: Passed) -> list[Finding]:
    return one.shop.journal.attempts.latest_of_attempt(one.attempt.id)


def _renewed(before: Sequence[Finding], found: Sequence[Finding]) -> list[Finding]:
    """The new findings, and the earlier ones of the checks that did not run again."""
    again = {finding.check for finding in found}
    return [*found, *(finding._with(id=0) for finding in before if finding.check not in again)]
