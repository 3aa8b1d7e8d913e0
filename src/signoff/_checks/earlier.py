"""Done tasks stay done: their checks pass on every later candidate."""

from collections.abc import Iterator

from signoff._checks.case import Case, finding, only_looks
from signoff._core.contract import matches
from signoff._core.files import paths_named
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._journal.attempts import Promise


def check(case: Case) -> Iterator[Finding]:
    freed = [promise for promise in case.promises if _is_freed(case, promise)]
    # Nobody can name the examiner's hidden tests, so they go when their visible twins do.
    twins = {promise.task for promise in freed if promise.criterion.examined}
    kept = [p for p in case.promises if p not in freed and not (p.criterion.examined and p.task in twins)]
    covered = _passed_in_the_suite(case) if kept else frozenset()
    for promise in kept:
        if promise.tests and promise.tests <= covered:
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
    named = paths_named(promise.criterion.command or "")
    return bool(freed) and (promise.task in freed or any(matches(freed, path) for path in named))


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
