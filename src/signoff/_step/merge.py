"""The merge queue's work: changes that passed on an older tip are proved again where they would ship.

Several are stacked, and the suite runs once, on top. A stack that fails is halved, until it holds or one
change is left to blame.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from signoff._checks import STANDARD_CHECKS, checks_named, earlier, prove
from signoff._checks.context import CheckContext
from signoff._core.contract import LANES, Contract
from signoff._core.files import is_runner, paths_named
from signoff._core.records import Finding, lacks_only_permissions, needs_of
from signoff._core.text import plural, summarize_list
from signoff._journal.attempts import RegressionCheck
from signoff._step import failures
from signoff._step.lanes import lane_of
from signoff._step.receipts import Passed, Proved
from signoff._step.ship import regression_checks_of, ship, wait_for_branch

_ON_THE_PATCH = frozenset({"flaky", "control", "claims", "knock-out"})
"""Like the audit, these judged the patch, which a clean rebase leaves as it was."""
_ON_THE_WHOLE = ("quick", "suite", "earlier")
BATCH = Contract(title="A batch")


def merge(passed: Passed) -> None:
    """Return once the change has shipped, or has been sent back."""
    run = passed.run
    run.monitor.stage("in the merge queue")
    run.queue.join(passed.task.id, passed, _serve, run.monitor.poll)


def _serve(waiting: Sequence[Passed]) -> list[str]:
    """Ship or refuse something, and name the tasks that have left the queue."""
    run = waiting[0].run
    if run.repo.branch_checked_out_at():
        wait_for_branch(run)
        return []  # Others may have come meanwhile.
    if not (gone := _gone(waiting)):
        promised = run.journal.attempts.last_regression_check()
        stack = _next_stack(waiting, run.store.tip())
        took_time = any(layer.base != layer.passed.attempt.base for layer in stack)
        if stack and not (took_time and run.repo.branch_checked_out_at()):
            ship(run, stack, promised)
        gone = _gone(waiting)
    return gone


def _gone(waiting: Sequence[Passed]) -> list[str]:
    return [one.task.id for one in waiting if not one.stands()]


def _next_stack(waiting: Sequence[Passed], tip: str) -> list[Proved]:
    for one in waiting:
        if one.attempt.base == tip and one.attempt.candidate:
            if one.last_regression_check is None:  # Its checks may read something that has changed since.
                return _alone(one, tip)
            fresh = Proved(one, tip, one.attempt.candidate, _findings(one))
            return [fresh] if _keeps_regression_checks(fresh) else _alone(one, tip)
    stack = _stack(waiting, tip)
    while len(stack) > 1:
        if found := _together(stack):
            return [replace(layer, findings=_renewed(layer.findings, found)) for layer in stack]
        stack = stack[: len(stack) // 2]
    return _alone(waiting[0], tip)


def _keeps_regression_checks(fresh: Proved) -> bool:
    """Another job may have found its task already done since this was proved. That moves no branch."""
    one, run = fresh.passed, fresh.passed.run
    newer = run.journal.attempts.regression_checks(after=one.last_regression_check or 0)
    if not newer or "earlier" not in run.options.checks:
        return True
    context = run.check_context(one.contract, fresh.base, fresh.candidate, one.task)
    context.regression_checks = newer
    return all(finding.outcome == "pass" for finding in earlier.check(context))


def _alone(one: Passed, tip: str) -> list[Proved]:
    run, task, attempt = one.run, one.task, one.attempt
    assert attempt.candidate
    candidate, conflicts = run.store.rebase(attempt.candidate, base=attempt.base, onto=tip)
    if candidate is None:
        failures.conflict(run, task, attempt, conflicts)
        return []
    moved = tip != attempt.base
    if moved:
        run.journal.log("branch", "the branch moved; proving the change again on its new tip", task.id)
    context = run.check_context(one.contract, tip, candidate, task)
    if proved := _again(one, context):
        return [proved]
    failures.fail(run, task, attempt, [_moved(context), *context.findings] if moved else context.findings)
    return []


def _moved(context: CheckContext) -> Finding:
    summary = "it passed by itself, but the branch has moved, and the two fail together"
    summary += f": {failures.cause(context.findings)}"
    needs = needs_of(context.findings) if lacks_only_permissions(context.findings) else None
    return Finding(check="together", outcome="fail", summary=summary, needs=needs)


def _stack(waiting: Sequence[Passed], tip: str) -> list[Proved]:
    """The oldest change, and each later one that fits on top and whose own commands pass there."""
    # What one task's may_change frees, the checks on top of a stack would free for all.
    batched = [one for one in waiting if one.run.options.batched and not one.contract.may_change]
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
    context = one.run.check_context(BATCH, tip, tip)
    if context.change.base_is_empty:
        return False
    command = context.settings.suite
    suite = context.runner.once_green(tip, command) or context.runner.run(tip, command) if command else None
    return suite is None or suite.passed or bool(suite.passing)


def _layer(one: Passed, base: str, below: Sequence[Proved]) -> Proved | None:
    run, attempt = one.run, one.attempt
    assert attempt.candidate
    candidate, _ = run.store.rebase(attempt.candidate, base=attempt.base, onto=base)
    if candidate is None or (below and run.settings(base) != run.settings(below[0].base)):
        return None
    context = run.check_context(one.contract, base, candidate, one.task)
    regression_checks = [
        regression_check for layer in below for regression_check in _regression_checks(layer)
    ]
    context.regression_checks = [*context.regression_checks, *regression_checks]
    named = {
        path
        for regression_check in regression_checks
        for path in paths_named(regression_check.criterion.command or "")
    }
    # Only the check of done tasks can tell whether this bends what judges the changes below.
    if below and any(
        is_runner(edit.path) or edit.path in named or (edit.old and context.change.is_test_side(edit.path))
        for edit in context.change.edits
    ):
        return None
    return _again(one, context, but=_ON_THE_WHOLE)


def _again(one: Passed, context: CheckContext, but: Collection[str] = ()) -> Proved | None:
    run, attempt, before = one.run, one.attempt, _findings(one)
    assert attempt.candidate
    # A rebase follows renames, and drops what the branch has already.
    same_files = context.change.paths == {e.path for e in run.store.edits(attempt.base, attempt.candidate)}
    lane, why = lane_of(run, one.task, attempt._with(base=context.base, candidate=context.candidate))
    if LANES.index(lane) > LANES.index(lane_of(run, one.task, attempt)[0]):
        context.findings.append(Finding(check="approval", outcome="fail", summary=f"now {why}"))
        return None
    never_red = any(finding.check == "red" and finding.caveat for finding in before)
    skipped = {*but, *(_ON_THE_PATCH if same_files and not never_red else ())}
    checks = {name: check for name, check in run.options.checks.items() if name not in skipped}
    if context.base == attempt.base:  # What a loop's own checks measured is not measured again.
        checks = {name: check for name, check in checks.items() if name in STANDARD_CHECKS}
    if not prove(context, checks, lambda name: run.monitor.stage(f"checking {one.task.id} again: {name}")):
        return None
    kept = [finding for finding in before if finding.check not in checks]
    return Proved(one, context.base, context.candidate, _renewed(kept, context.findings))


def _together(stack: Sequence[Proved]) -> list[Finding]:
    """What the checks of the whole project find on top of the stack. Nothing, if any fails."""
    run, top = stack[0].passed.run, stack[-1].candidate
    tasks = [layer.passed.task.id for layer in stack]
    what = f"{plural(len(tasks), 'change')} together ({summarize_list(tasks)})"
    run.journal.log("branch", f"the branch moved; proving {what} on its new tip")
    context = run.check_context(BATCH, stack[0].base, top)
    run.monitor.stage(f"checking {what}")
    if all(_survives(layer, context) for layer in stack[:-1]) and prove(
        context, checks_named(*_ON_THE_WHOLE)
    ):
        return context.findings
    run.journal.log("branch", f"{what} fail; splitting them")
    return []


def _regression_checks(layer: Proved) -> list[RegressionCheck]:
    one = layer.passed
    return regression_checks_of(one.run.journal, one.task.id, one.contract, layer.findings)


def _survives(layer: Proved, top: CheckContext) -> bool:
    results = (
        (top.run(top.candidate, regression_check.criterion), regression_check.tests)
        for regression_check in _regression_checks(layer)
    )
    return all(result.passed and not result.lacks(tests) for result, tests in results)


def _findings(one: Passed) -> list[Finding]:
    return one.run.journal.attempts.latest_of_attempt(one.attempt.id)


def _renewed(before: Sequence[Finding], found: Sequence[Finding]) -> list[Finding]:
    """The new findings, and the earlier ones of the checks that did not run again."""
    again = {finding.check for finding in found}
    return [*found, *(finding._with(id=0) for finding in before if finding.check not in again)]
