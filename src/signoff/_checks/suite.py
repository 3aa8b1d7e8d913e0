"""The suite, compared test by test with the base."""

from collections.abc import Callable, Iterator

from signoff._checks.context import Case, caveat
from signoff._checks.old_tests import needing_freed
from signoff._core.contract import locked_files
from signoff._core.records import Finding
from signoff._core.results import Result, Test
from signoff._core.text import count, some

_EXIT = "(the exit code)"
_WORDS = {
    "broke": "passed at the base and now failed",
    "new": "that the change adds failed",
    "vanished": "no longer ran",
    "forced": "passed only because tests or the runner were changed",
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
    bench = case.bench
    base = _still_green(case, command) or _base(case, command)
    for commit, judge in _views(case, command, base):
        result = bench.run(commit, command)
        if first := _not_the_users(case, command, judge(result)):
            result = bench.rerun(commit, command)
            if lasting := {test: kind for test, kind in judge(result).items() if test in first}:
                yield _refusal(case, name, command, base, result, lasting, restored=commit != case.candidate)
                return
            flipped = some(sorted(first.keys() - {_EXIT})) or "the exit code"
            yield caveat(name, f"these are flaky, and so not counted: {flipped}")
    result = bench.run(case.candidate, command)
    bench.keep_if_green(case.candidate, command, result)
    if not base.passed and not base.passing:
        yield caveat(name, f"the suite guards nothing yet; at the base: {base.summary}")
        return
    if base.tests is None:
        yield caveat(name, "the suite gives only an exit code: skipped or missing tests would go unseen")
    summary = f"{'the suite' if name == 'suite' else 'the quick suite'} is no worse than the base"
    yield Finding(check=name, outcome="pass", summary=f"{summary}: {result.summary}", command=command)


def _views(case: Case, command: str, base: Result) -> Iterator[tuple[str, Callable[[Result], Problems]]]:
    """The commits to run the suite on, each with the judge of its result."""
    yield case.candidate, lambda result: _as_shipped(case, base, result)
    if (old := case.change.old()) != case.candidate:
        shipped = case.bench.run(case.candidate, command)
        yield old, lambda result: _under_old_tests(case, base, shipped, result)


def _still_green(case: Case, command: str) -> Result | None:
    """An earlier green run of the base, if today's runs of the candidate pass every test that it passed.

    The base need not run again then: whatever it would give today, the candidate is no worse.
    """
    earlier = case.bench.once_green(case.base, command)
    if earlier is None or locked_files(case.contract):
        return None
    views = _views(case, command, earlier)
    return None if any(judge(case.bench.run(commit, command)) for commit, judge in views) else earlier


def _base(case: Case, command: str) -> Result:
    """The base with the locked tests, unless their failure hides that other tests pass there."""
    bench = case.bench
    start = bench.store.with_files(case.base, locked_files(case.contract))
    result = bench.run(start, command)
    if result.trouble:
        result = bench.rerun(start, command)
    if start != case.base and not result.passed:
        plain = bench.run(case.base, command)
        if (plain.passed and not result.passing) or result.lacks(plain.passing):
            start, result = case.base, plain
    bench.keep_if_green(start, command, result)
    gone = result.failing - {test.id for test in bench.run(case.candidate, command).tests or ()}
    unstable = case.unstable(start, command, gone)
    return result.without(unstable) if unstable else result


def _not_the_users(case: Case, command: str, problems: Problems) -> Problems:
    """Leave out what fails in the user's own commit too, such as a test that they wrote for the next task."""
    if not (problems and case.merged):
        return problems
    theirs = case.bench.run(case.merged, command)
    new_and_failing = {test for test, kind in problems.items() if kind == "new" and test in theirs.failing}
    excused = new_and_failing | ({_EXIT} if not theirs.passed else set())
    return {test: kind for test, kind in problems.items() if test not in excused}


def _refusal(
    case: Case, name: str, command: str, base: Result, result: Result, problems: Problems, *, restored: bool
) -> Finding:
    groups = {words: sorted(t for t, k in problems.items() if k == kind) for kind, words in _WORDS.items()}
    listed = "; ".join(
        f"{count(len(tests), 'test')} {words}: {some(tests)}" for words, tests in groups.items() if tests
    )
    summary = listed + result.offline_note
    if result.trouble or not listed:
        summary = f"the suite passed at the base, and now does not: {result.summary}"
    found = Finding(
        check=name,
        outcome="error" if result.trouble else "fail",
        summary=f"{'with the tests as they were at the base, ' * restored}{summary}",
        command=command,
        output=result.output,
    )
    if not restored and (result.trouble or "vanished" not in problems.values()):
        return found
    found = found._with(check="old tests")
    if not restored and set(problems.values()) != {"vanished"}:
        return found  # No permission lets a test that fails ship.
    return needing_freed(
        case, found, [test for test in base.tests or () if test.id in problems], restored=restored
    )


def _guarded(case: Case, base: Result) -> list[Test]:
    return [
        test for test in base.tests or () if test.outcome != "broken" and not case.change.frees_test(test)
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
