"""Regression checks: the checks of finished tasks must pass on every later candidate."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from signoff._checks.context import CheckContext, finding, with_needed_permissions
from signoff._core.commands import only_inspects_files, paths_named
from signoff._core.globs import matches
from signoff._core.parts import suites_of
from signoff._core.permissions import Expectation, Permissions
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import one_line, plural, summarize_list
from signoff._journal.attempts import RegressionCheck

_MAY_RUN_MORE = re.compile(r"[`\n]|\$[({\[]|--pre|--hostname-bin|\\($|')")
_BATCH_SIZE = 200
_MAX_BATCHED_BYTES = 500
"""The longest command to batch. A full batch then stays below the 128 KiB limit on one argument."""


def check(context: CheckContext) -> Iterator[Finding]:
    breakable = [
        regression_check
        for regression_check in context.regression_checks
        if _may_break(context, regression_check)
    ]
    # Nobody can name the examiner's hidden tests, so they may break along with its visible ones.
    breakable_tasks = {
        regression_check.task for regression_check in breakable if regression_check.criterion.examined
    }
    breakable += [
        item
        for item in context.regression_checks
        if item.criterion.examined and item.task in breakable_tasks and item not in breakable
    ]
    kept = [
        regression_check
        for regression_check in context.regression_checks
        if regression_check not in breakable
    ]
    passing = _passing_in_batches(context, kept)
    due = (item for item in kept if not (_can_batch(item) and item.criterion.command in passing))
    if broken := [
        _failure_finding(context, item, result)
        for item in due
        if (result := _regression(_context_for(context, item), item))
    ]:
        yield from broken
        return
    if kept:
        summary = f"{plural(len(kept), 'check')} of finished tasks got no worse"
        yield Finding(check="earlier", outcome="pass", summary=summary)
    if ended := [
        (regression_check, result)
        for regression_check in breakable
        if (result := _regression(context, regression_check))
    ]:
        tasks = summarize_list(sorted({regression_check.task for regression_check, _ in ended}))
        yield Finding(
            check="earlier",
            outcome="pass",
            summary=f"checks of {tasks} no longer pass, which the contract allows",
            expectations=tuple(_side_by_side(regression_check, result) for regression_check, result in ended),
        )


def _context_for(context: CheckContext, regression_check: RegressionCheck) -> CheckContext:
    return context.with_user_permissions if regression_check.by_user else context


def _may_break(context: CheckContext, regression_check: RegressionCheck) -> bool:
    may_change = _context_for(context, regression_check).contract.may_change
    return may_break(may_change, regression_check.task, regression_check.criterion.command)


def may_break(may_change: Sequence[str], task: str | None, command: str | None) -> bool:
    """Whether the permission names the task, or a file that the task's check names."""
    return bool(may_change) and (
        task in may_change or any(matches(may_change, path) for path in paths_named(command or ""))
    )


def _failure_finding(context: CheckContext, regression_check: RegressionCheck, result: Result) -> Finding:
    summary = f"a check of the done task {regression_check.task} no longer passes: {result.summary}"
    found = finding("earlier", result, regression_check.criterion, summary)
    found = found._with(criterion=f"{regression_check.task}/{regression_check.criterion.id}")
    needs = Permissions(may_change=(regression_check.task,), from_user=regression_check.by_user)
    return with_needed_permissions(context, found, needs, [_side_by_side(regression_check, result)])


def _side_by_side(regression_check: RegressionCheck, result: Result) -> Expectation:
    criterion, where = (
        regression_check.criterion,
        f"check {regression_check.criterion.id} of the done task {regression_check.task}",
    )
    if criterion.hidden:
        return Expectation(where=where, old="A hidden check passes.", new="It fails.")
    old = f"{one_line(criterion.text)}: `{criterion.command}` passes."
    return Expectation(where=where, old=old, new=f"It fails: {result.summary}")


def _passing_in_batches(context: CheckContext, regression_checks: Sequence[RegressionCheck]) -> set[str]:
    """Returns the commands whose batch passed. They run no code, so they can safely share a sandbox."""
    commands, passing = (
        [item.criterion.command or "" for item in regression_checks if _can_batch(item)],
        set(),
    )
    for start in range(0, len(commands), _BATCH_SIZE):
        batch = commands[start : start + _BATCH_SIZE]
        if context.runner.run(context.candidate, " &&\n".join(f"({command}\n)" for command in batch)).passed:
            passing.update(batch)
    return passing


def _can_batch(regression_check: RegressionCheck) -> bool:
    criterion = regression_check.criterion
    return not (criterion.hidden or criterion.files) and _runs_nothing(criterion.command or "")


@lru_cache(maxsize=10_000)
def _runs_nothing(command: str) -> bool:
    return (
        len(command.encode()) <= _MAX_BATCHED_BYTES
        and only_inspects_files(command)
        and not _MAY_RUN_MORE.search(command)
    )


def _passed_in_the_suite(context: CheckContext, tests: frozenset[str]) -> bool:
    suites = suites_of(context.settings)
    return bool(suites) and all(
        not tests.difference(*(context.runner.run(commit, suite).passing for suite in suites))
        for commit in (context.candidate, context.change.with_base_tests())
    )


def _regression(context: CheckContext, regression_check: RegressionCheck) -> Result | None:
    """Returns the failing result if the candidate breaks this check, confirmed by a second run."""
    criterion, store = regression_check.criterion, context.runner.store
    assert criterion.command
    if regression_check.tests and _passed_in_the_suite(context, regression_check.tests):
        return None
    commits = (
        [context.candidate]
        if only_inspects_files(criterion.command)
        else [context.candidate, context.change.with_base_tests()]
    )
    for commit in dict.fromkeys(commits):
        if context.run(commit, criterion).passed:
            continue
        before = context.run(context.base, criterion)
        if not before.passed:
            return None  # An earlier task was allowed to break it, or the user broke it.
        result = context.runner.rerun(
            store.with_files(commit, criterion.files), criterion.command, hidden=criterion.hidden
        )
        guarded = before.passing - {
            test.id for test in before.tests or () if context.change.may_change_test(test)
        }
        # Under the old tests, a coverage gate may fail, and so may a test that `may_change` names.
        is_excused = commit != context.candidate and before.passing and not result.not_passing(guarded)
        if not result.passed and not is_excused:
            return result
    return None
