"""Done tasks stay done: their checks pass on every later candidate."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from signoff._checks.case import Case, finding, only_looks
from signoff._core.contract import matches
from signoff._core.files import paths_named
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._journal.attempts import Promise

_MAY_RUN_MORE = re.compile(r"[`\n]|\$[({\[]|--pre|--hostname-bin|\\($|')")
_TOGETHER = 200
_LONGEST_LOOK = 500
"""With these two, a batch stays below the 128 KiB that one argument may have."""


def check(case: Case) -> Iterator[Finding]:
    freed = [promise for promise in case.promises if _is_freed(case, promise)]
    # Nobody can name the examiner's hidden tests, so they go when their visible twins do.
    twins = {promise.task for promise in freed if promise.criterion.examined}
    kept = [p for p in case.promises if p not in freed and not (p.criterion.examined and p.task in twins)]
    covered = _passed_in_the_suite(case) if kept else frozenset()
    seen = _looks_that_hold(case, kept)
    for promise in kept:
        if (promise.tests and promise.tests <= covered) or (
            _is_a_look(promise) and promise.criterion.command in seen
        ):
            continue
        if result := _broken(case, promise):
            way_out = f"If that is meant, the contract needs {promise.task} in may_change"
            summary = f"a check of the done task {promise.task} no longer passes: {result.summary}. {way_out}"
            found = finding("earlier", result, promise.criterion, summary)
            yield found._with(criterion=f"{promise.task}/{promise.criterion.id}")
            return
    if kept:
        yield Finding(
            check="earlier", outcome="pass", summary=f"none of {len(kept)} earlier checks got worse"
        )


def _is_freed(case: Case, promise: Promise) -> bool:
    freed = case.contract.may_change
    return bool(freed) and (
        promise.task in freed
        or any(matches(freed, path) for path in paths_named(promise.criterion.command or ""))
    )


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


def _passed_in_the_suite(case: Case) -> frozenset[str]:
    if not (suite := case.settings.suite):
        return frozenset()
    return case.bench.run(case.candidate, suite).passing & case.bench.run(case.change.old(), suite).passing


def _broken(case: Case, promise: Promise) -> Result | None:
    """The result that shows a promise broken by this candidate, after a second look."""
    criterion, store = promise.criterion, case.bench.store
    assert criterion.command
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
        only_a_gate_failed = commit != case.candidate and before.passing and not result.lacks(before.passing)
        if not result.passed and not only_a_gate_failed:
            return result
    return None
