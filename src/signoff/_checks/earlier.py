"""Done tasks stay done: their checks pass on every later candidate."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from signoff._checks.context import Case, finding, needing, only_looks
from signoff._core.files import paths_named
from signoff._core.globs import matches
from signoff._core.permissions import Expectation, Permissions
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import count, line, some
from signoff._journal.attempts import Promise

_MAY_RUN_MORE = re.compile(r"[`\n]|\$[({\[]|--pre|--hostname-bin|\\($|')")
_TOGETHER = 200
_LONGEST_LOOK = 500
"""With these two, a batch stays below the 128 KiB that one argument may have."""


def check(case: Case) -> Iterator[Finding]:
    freed = [promise for promise in case.promises if _is_freed(case, promise)]
    # Nobody can name the examiner's hidden tests, so they go when their visible twins do.
    twins = {promise.task for promise in freed if promise.criterion.examined}
    freed += [p for p in case.promises if p.criterion.examined and p.task in twins and p not in freed]
    kept = [promise for promise in case.promises if promise not in freed]
    seen = _looks_that_hold(case, kept)
    due = (p for p in kept if not (_is_a_look(p) and p.criterion.command in seen))
    if broken := [_objection(case, p, result) for p in due if (result := _broken(_terms(case, p), p))]:
        yield from broken
        return
    if kept:
        summary = f"{count(len(kept), 'check')} of finished tasks got no worse"
        yield Finding(check="earlier", outcome="pass", summary=summary)
    if ended := [(promise, result) for promise in freed if (result := _broken(case, promise))]:
        tasks = some(sorted({promise.task for promise, _ in ended}))
        yield Finding(
            check="earlier",
            outcome="pass",
            summary=f"checks of {tasks} no longer pass, which the contract allows",
            expectations=tuple(_side_by_side(promise, result) for promise, result in ended),
        )


def _terms(case: Case, promise: Promise) -> Case:
    return case.on_users_terms if promise.by_user else case


def _is_freed(case: Case, promise: Promise) -> bool:
    freed = _terms(case, promise).contract.may_change
    return bool(freed) and (
        promise.task in freed
        or any(matches(freed, path) for path in paths_named(promise.criterion.command or ""))
    )


def _objection(case: Case, promise: Promise, result: Result) -> Finding:
    summary = f"a check of the done task {promise.task} no longer passes: {result.summary}"
    found = finding("earlier", result, promise.criterion, summary)
    found = found._with(criterion=f"{promise.task}/{promise.criterion.id}")
    needs = Permissions(may_change=(promise.task,), from_user=promise.by_user)
    return needing(case, found, needs, [_side_by_side(promise, result)])


def _side_by_side(promise: Promise, result: Result) -> Expectation:
    criterion, where = promise.criterion, f"check {promise.criterion.id} of the done task {promise.task}"
    if criterion.hidden:
        return Expectation(where=where, old="A hidden check passes.", new="It fails.")
    old = f"{line(criterion.text)}: `{criterion.command}` passes."
    return Expectation(where=where, old=old, new=f"It fails: {result.summary}")


def _looks_that_hold(case: Case, promises: Sequence[Promise]) -> set[str]:
    """Commands that run no code cannot affect each other, so many share one sandbox."""
    commands, held = [p.criterion.command or "" for p in promises if _is_a_look(p)], set()
    for start in range(0, len(commands), _TOGETHER):
        batch = commands[start : start + _TOGETHER]
        if case.bench.run(case.candidate, " &&\n".join(f"({command}\n)" for command in batch)).passed:
            held.update(batch)
    return held


def _is_a_look(promise: Promise) -> bool:
    criterion = promise.criterion
    return not (criterion.hidden or criterion.files) and _runs_nothing(criterion.command or "")


@lru_cache(maxsize=10_000)
def _runs_nothing(command: str) -> bool:
    return (
        len(command.encode()) <= _LONGEST_LOOK and only_looks(command) and not _MAY_RUN_MORE.search(command)
    )


def _passed_in_the_suite(case: Case, tests: frozenset[str]) -> bool:
    if not (suite := case.settings.suite):
        return False
    return all(
        tests <= case.bench.run(commit, suite).passing for commit in (case.candidate, case.change.old())
    )


def _broken(case: Case, promise: Promise) -> Result | None:
    """The result that shows a promise broken by this candidate, after a second look."""
    criterion, store = promise.criterion, case.bench.store
    assert criterion.command
    if promise.tests and _passed_in_the_suite(case, promise.tests):
        return None
    commits = [case.candidate] if only_looks(criterion.command) else [case.candidate, case.change.old()]
    for commit in dict.fromkeys(commits):
        if case.run(commit, criterion).passed:
            continue
        before = case.run(case.base, criterion)
        if not before.passed:
            return None  # An earlier task was allowed to end it, or the user did.
        result = case.bench.rerun(
            store.with_files(commit, criterion.files), criterion.command, hidden=criterion.hidden
        )
        guarded = before.passing - {test.id for test in before.tests or () if case.change.frees_test(test)}
        # Under the old tests, a coverage gate may fail, and so may a test that the contract frees.
        is_excused = commit != case.candidate and before.passing and not result.lacks(guarded)
        if not result.passed and not is_excused:
            return result
    return None
