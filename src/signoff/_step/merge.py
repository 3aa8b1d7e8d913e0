"""The merge queue's work: changes that passed on an older tip are proved again where they would ship.

Several are stacked, and the suite runs once, on top. A stack that fails is halved, until it holds or one
change is left to blame.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from signoff._checks import chosen, prove
from signoff._checks.case import Case
from signoff._core.contract import Contract, commanded
from signoff._core.files import is_runner, paths_named
from signoff._core.records import Finding
from signoff._core.text import count, some
from signoff._step import setback
from signoff._step.receipts import Passed, Proved
from signoff._step.ship import promises_of, ship, wait_for_branch

_ON_THE_PATCH = frozenset({"flaky", "control", "claims", "knock-out"})
"""Like the audit, these judged the patch, which a clean rebase leaves as it was."""
_ON_THE_WHOLE = ("quick", "suite", "earlier")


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
        if stack := _next_stack(waiting, shop.store.tip()):
            ship(shop, stack)
        gone = _gone(waiting)
    return gone


def _gone(waiting: Sequence[Passed]) -> list[str]:
    return [
        one.task.id
        for one in waiting
        if not one.shop.is_current(one.task)
        or one.shop.journal.attempts.get(one.attempt.id).stage != "passed"
    ]


def _next_stack(waiting: Sequence[Passed], tip: str) -> list[Proved]:
    for one in waiting:
        if one.attempt.base == tip and one.attempt.candidate:
            return [Proved(one, tip, one.attempt.candidate, _findings(one))]
    stack = _stack(waiting, tip)
    while len(stack) > 1:
        if found := _together(stack):
            return [replace(layer, findings=_renewed(layer.findings, found)) for layer in stack]
        stack = stack[: len(stack) // 2]
    return _alone(waiting[0], tip)


def _alone(one: Passed, tip: str) -> list[Proved]:
    shop, task, attempt = one.shop, one.task, one.attempt
    assert attempt.candidate
    candidate, conflicts = shop.store.rebase(attempt.candidate, base=attempt.base, onto=tip)
    if candidate is None:
        setback.conflict(shop, task, attempt, conflicts)
        return []
    shop.journal.log("branch", "the branch moved; proving the change again on its new tip", task.id)
    case = shop.case(one.contract, tip, candidate, task)
    if proved := _again(one, case):
        return [proved]
    setback.fail(shop, task, attempt, [_moved(case), *case.findings])
    return []


def _moved(case: Case) -> Finding:
    summary = "it passed by itself, but the branch has moved, and the two fail together"
    return Finding(check="together", outcome="fail", summary=f"{summary}: {setback.cause(case.findings)}")


def _stack(waiting: Sequence[Passed], tip: str) -> list[Proved]:
    """The oldest change, and each later one that fits on top and whose own commands pass there."""
    batched = [one for one in waiting if one.shop.recipe.batched]
    if len(batched) < 2 or batched[0] is not waiting[0] or not waiting[0].shop.store.real(tip):
        return []
    stack: list[Proved] = []
    for one in batched:
        if layer := _layer(one, stack[-1].candidate if stack else tip, stack):
            stack.append(layer)
        elif not stack:
            break
    return stack


def _layer(one: Passed, base: str, below: Sequence[Proved]) -> Proved | None:
    shop, attempt = one.shop, one.attempt
    assert attempt.candidate
    candidate, _ = shop.store.rebase(attempt.candidate, base=attempt.base, onto=base)
    if candidate is None or (below and shop.settings(base) != shop.settings(below[0].base)):
        return None
    case = shop.case(one.contract, base, candidate, one.task)
    commands = (command for layer in below for _, command in commanded(layer.passed.contract))
    named = {path for command in commands for path in paths_named(command)}
    # Only the check of done tasks can tell whether this bends what judges the changes below.
    if below and any(is_runner(path) or path in named for path in case.change.paths):
        return None
    return _again(one, case, but=_ON_THE_WHOLE)


def _again(one: Passed, case: Case, but: Collection[str] = ()) -> Proved | None:
    earlier, pulse = _findings(one), one.shop.pulse
    never_red = any(finding.check == "red" and finding.caveat for finding in earlier)
    skipped = {*but, *(() if never_red else _ON_THE_PATCH)}
    checks = {name: check for name, check in one.shop.recipe.checks.items() if name not in skipped}
    if not prove(case, checks, lambda name: pulse.stage(f"checking {one.task.id} again: {name}")):
        return None
    return Proved(one, case.base, case.candidate, _renewed(earlier, case.findings))


def _together(stack: Sequence[Proved]) -> list[Finding]:
    """What the checks of the whole project find on top of the stack. Nothing, if any fails."""
    shop, top = stack[0].passed.shop, stack[-1].candidate
    tasks = [layer.passed.task.id for layer in stack]
    what = f"{count(len(tasks), 'change')} together ({some(tasks)})"
    shop.journal.log("branch", f"the branch moved; proving {what} on its new tip")
    case = shop.case(
        joint_contract([layer.passed.contract.may_change for layer in stack]), stack[0].base, top
    )
    shop.pulse.stage(f"checking {what}")
    if all(_survives(layer, case) for layer in stack[:-1]) and prove(case, chosen(*_ON_THE_WHOLE)):
        return case.findings
    shop.journal.log("branch", f"{what} fail; splitting them")
    return []


def joint_contract(may_change: Sequence[Sequence[str]]) -> Contract:
    return Contract(title="A batch", may_change=tuple(dict.fromkeys(g for own in may_change for g in own)))


def _survives(layer: Proved, top: Case) -> bool:
    promises = promises_of(layer.passed.task.id, layer.passed.contract, layer.findings)
    results = ((top.run(top.candidate, promise.criterion), promise.tests) for promise in promises)
    return all(result.passed and not result.lacks(tests) for result, tests in results)


def _findings(one: Passed) -> list[Finding]:
    return one.shop.journal.attempts.latest_of_attempt(one.attempt.id)


def _renewed(earlier: Sequence[Finding], found: Sequence[Finding]) -> list[Finding]:
    """The new findings, and the earlier ones of the checks that did not run again."""
    again = {finding.check for finding in found}
    return [*found, *(finding._with(id=0) for finding in earlier if finding.check not in again)]
