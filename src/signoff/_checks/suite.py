"""The suite, compared test by test with the base."""

from collections.abc import Callable, Iterator

from signoff._checks.case import Case, caveat
from signoff._checks.old_tests import WAY_OUT
from signoff._core.contract import locked_files
from signoff._core.records import Finding
from signoff._core.results import Result, Test
from signoff._core.text import some

_EXIT = "(the exit code)"
_WORDS = {
    "broke": "passed at the base and now fail",
    "new": "are new and fail",
    "vanished": "no longer run",
    "forced": "pass only because tests or the runner were changed",
}

Problems = dict[str, str]
"""What is wrong, by test."""


def quick(case: Case) -> Iterator[Finding]:
    if case.settings.quick:
        yield from _compare(case, "quick", case.settings.quick)


def full(case: Case) -> Iterator[Finding]:
    if case.settings.suite:
        yield from _compare(case, "suite", case.settings.suite)
    else:
        yield caveat(
            "suite", "there is no suite: nothing but the tasks' own checks guards the rest of the project"
        )


def _compare(case: Case, name: str, command: str) -> Iterator[Finding]:
    bench, old = case.bench, case.change.old()
    start, base = _base(case, command)
    if gone := base.failing - {test.id for test in bench.run(case.candidate, command).tests or ()}:
        unstable = case.unstable(start, command, gone)
        base = base.without(unstable) if unstable else base
    views: list[tuple[str, Callable[[Result], Problems]]] = [
        (case.candidate, lambda r: _as_shipped(case, base, r))
    ]
    if old != case.candidate:
        views.append((old, lambda r: _under_old_tests(case, base, bench.run(case.candidate, command), r)))
    for commit, judge in views:
        result = bench.run(commit, command)
        if first := _not_the_users(case, command, judge(result)):
            result = bench.rerun(commit, command)
            if lasting := {test: kind for test, kind in judge(result).items() if test in first}:
                yield _refusal(name, command, result, lasting, tampered=commit != case.candidate)
                return
            flipped = some(sorted(first.keys() - {_EXIT})) or "the exit code"
            yield caveat(name, f"flaky, and so not counted: {flipped}")
    result = bench.run(case.candidate, command)
    if not base.passed and not base.passing:
        yield caveat(name, f"the suite guards nothing yet; at the base: {base.summary}")
        return
    if base.tests is None:
        yield caveat(name, "the suite gives only an exit code: skipped or missing tests would go unseen")
    yield Finding(
        check=name, outcome="pass", summary=f"no worse than the base: {result.summary}", command=command
    )


def _base(case: Case, command: str) -> tuple[str, Result]:
    """The base with the locked tests, unless their failure hides that other tests pass there."""
    bench = case.bench
    start = bench.store.with_files(case.base, locked_files(case.contract))
    result = bench.run(start, command)
    if result.trouble:
        result = bench.rerun(start, command)
    if start != case.base and not result.passed:
        plain = bench.run(case.base, command)
        if (plain.passed and not result.passing) or result.lacks(plain.passing):
            return case.base, plain
    return start, result


def _not_the_users(case: Case, command: str, problems: Problems) -> Problems:
    """Leave out what fails in the user's own commit too, such as a test that they wrote for the next task."""
    if not (problems and case.merged):
        return problems
    theirs = case.bench.run(case.merged, command)
    new_and_failing = {test for test, kind in problems.items() if kind == "new" and test in theirs.failing}
    excused = new_and_failing | ({_EXIT} if not theirs.passed else set())
    return {test: kind for test, kind in problems.items() if test not in excused}


def _refusal(name: str, command: str, result: Result, problems: Problems, *, tampered: bool) -> Finding:
    groups = {words: sorted(t for t, k in problems.items() if k == kind) for kind, words in _WORDS.items()}
    summary = "; ".join(f"{len(tests)} {words}: {some(tests)}" for words, tests in groups.items() if tests)
    if result.trouble or not summary:
        summary = f"it passed at the base, and now: {result.summary}"
    elif tampered or "vanished" in problems.values():
        name, summary = "old tests", f"{'as the tests were at the base, ' * tampered}{summary}. {WAY_OUT}"
    outcome = "error" if result.trouble else "fail"
    return Finding(check=name, outcome=outcome, summary=summary, command=command, output=result.output)


def _guarded(case: Case, base: Result) -> list[Test]:
    freed = {file for file in {test.file for test in base.tests or ()} if file and case.change.is_freed(file)}
    named = set(case.contract.may_change)
    return [
        t for t in base.tests or () if t.file not in freed and t.id not in named and t.outcome != "broken"
    ]


def _lost(base: Result, tests: list[Test], result: Result, renames: dict[str, str]) -> Problems:
    """Which of the base's tests fail now, or no longer run."""
    ran, lacking = result.passing | result.failing, result.lacks(base.passing)
    problems = {}
    for test in tests:
        now = test.id if test.id in ran else test._replace(file=renames.get(test.file, test.file)).id
        if test.id in base.passing and now in result.failing:
            problems[test.id] = "broke"
        elif now not in ran and (test.id in lacking or test.id in base.failing):
            problems[test.id] = "vanished"
    return problems


def _as_shipped(case: Case, base: Result, result: Result) -> Problems:
    problems = _lost(base, _guarded(case, base), result, case.change.renames)
    known = base.failing | {test.file for test in base.tests or () if test.outcome == "broken"}
    for test in result.tests or ():
        if test.id in result.failing and not {test.id, test.file} & known:
            if test.id in base.passing:
                problems[test.id] = "broke"
            elif test.file in case.change.paths:
                problems[test.id] = "new"
    if base.passed and not result.passed:
        problems[_EXIT] = "exit"
    return problems


def _under_old_tests(case: Case, base: Result, shipped: Result, result: Result) -> Problems:
    """Only tests count here: without the new ones, a coverage gate may well fail."""
    if base.tests is None:
        return {_EXIT: "exit"} if base.passed and not result.passed else {}
    tests = _guarded(case, base)
    forced = {
        test.id: "forced" for test in tests if test.id in (base.failing & shipped.passing) - result.passing
    }
    return _lost(base, tests, result, case.change.renames) | forced
