"""Runs the project's suite on the candidate, and compares it test by test with the base."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from signoff._checks.check_runner import CheckRunner
from signoff._checks.context import CheckContext, caveat
from signoff._checks.execution import Request
from signoff._checks.old_tests import with_needed_may_change
from signoff._checks.old_versions import suite_under_old_tests
from signoff._checks.reach import traces_suites
from signoff._checks.reuse import confirmed_record, suite_on_candidate, unreached_suite
from signoff._checks.runners import Narrowing
from signoff._core.commands import in_folder
from signoff._core.config import Checks, Part
from signoff._core.contract import locked_files
from signoff._core.files import is_under
from signoff._core.parts import name_of_suite, new_python_parts, suite_of
from signoff._core.records import Finding
from signoff._core.results import Result, Test, selection_of
from signoff._core.text import plural, summarize_list

_EXIT = "(the exit code)"
_NARROW_REPEATS, _MAX_NARROW_SHARE = 3, 0.1
_DESCRIPTIONS = {
    "broke": "passed at the base and now failed",
    "new": "that the change adds failed",
    "vanished": "no longer ran",
    "forced": "passed only because tests or the runner were changed",
}

Problems = dict[str, str]
"""Maps a test's id (or `_EXIT`) to the kind of problem that it has."""


class _View(NamedTuple):
    """The suite's run with the candidate's tests, or with the base's."""

    commit: str
    result: Result
    run_again: Callable[[], Result]
    judge: Callable[[Result], Problems]
    has_old_tests: bool


def quick(context: CheckContext) -> Iterator[Finding]:
    for part in remaining_parts(context):
        if part.quick:
            yield from _compare(
                context, "quick", name_of_suite(part, "quick suite"), in_folder(part.folder, part.quick)
            )


def full(context: CheckContext) -> Iterator[Finding]:
    parts = [part for part in remaining_parts(context) if part.suite]
    for part in parts:
        yield from _compare(context, "suite", name_of_suite(part), suite_of(part))
    if not parts:
        yield caveat(
            "suite", "there is no suite: nothing but the tasks' own checks guards the rest of the project"
        )


def remaining_parts(context: CheckContext) -> list[Part]:
    """The base's parts whose folder the candidate still has. The guard "parts" judges the others."""
    entries = context.runner.store.entries(context.candidate)
    return [part for part in context.settings.parts if not part.folder or entries.has_folder(part.folder)]


def run_and_record(runner: CheckRunner, settings: Checks, commit: str, suite: str) -> Result:
    """Run a suite on shipped work, for the proofs that will have that as their base."""
    result = runner.answer(Request(commit, suite, traced=traces_suites(runner, settings)))
    if result.was_observed and not result.passed:
        plain = runner.rerun(commit, suite)
        result = result if (plain.exit, plain.passing) == (result.exit, result.passing) else plain
    runner.record(commit, suite, result)
    return result


def _compare(context: CheckContext, name: str, title: str, command: str) -> Iterator[Finding]:
    """`name` is the guard's, and `title` is what messages call the suite."""
    runner = context.runner
    if not runner.cached(context.candidate, command) and (unreached := unreached_suite(context, command)):
        summary = (
            f"{title} uses nothing that the change touches, and did not run; at the base: {unreached.summary}"
        )
        yield Finding(check=name, outcome="pass", summary=summary, command=command)
        return
    base = _usable_record(context, command) or _base_result(context, command)
    for view in _views(context, command, base):
        if first := _without_user_failures(context, command, view.judge(view.result)):
            is_certain = _lasts_in_narrow_runs(context, command, base, view, first)
            result = view.result if is_certain else view.run_again()
            if lasting := {test: kind for test, kind in view.judge(result).items() if test in first}:
                yield _failure_finding(
                    context, name, title, command, base, result, lasting, restored=view.has_old_tests
                )
                return
            flipped = summarize_list(sorted(first.keys() - {_EXIT})) or "the exit code"
            cause = "flaky, or fail only while signoff watches them" if view.result.was_observed else "flaky"
            yield caveat(name, f"these are {cause}, and so not counted: {flipped}")
    result = suite_on_candidate(context, command)
    runner.record(context.candidate, command, result)
    if not base.passed and not base.passing:
        yield caveat(name, f"{title} guards nothing yet; at the base: {base.summary}")
        return
    if base.tests is None:
        yield caveat(name, f"{title} gives only an exit code: skipped or missing tests would go unseen")
    summary = f"{title} is no worse than the base"
    yield Finding(check=name, outcome="pass", summary=f"{summary}: {result.summary}", command=command)


def _views(context: CheckContext, command: str, base: Result) -> Iterator[_View]:
    yield _View(
        context.candidate,
        suite_on_candidate(context, command),
        partial(context.runner.rerun, context.candidate, command),
        partial(_as_shipped, context, base),
        has_old_tests=False,
    )
    if (old := context.change.with_base_tests()) != context.candidate:
        yield _View(
            old,
            suite_under_old_tests(context, command, old),
            partial(suite_under_old_tests, context, command, old, again=True),
            partial(_under_old_tests, context, base, suite_on_candidate(context, command)),
            has_old_tests=True,
        )


def _lasts_in_narrow_runs(
    context: CheckContext, command: str, base: Result, view: _View, problems: Problems
) -> bool:
    """Whether a few tests that pass by themselves at the base fail, or do not run, again and again.

    The whole suite then need not run a second time to rule out chance.
    """
    ids = problems.keys() - {_EXIT}
    lost = [test for test in base.tests or () if test.id in ids]
    if view.result.error or not view.result.can_select or not (only := selection_of(lost)):
        return False
    if len(lost) != len(ids) or len(base.tests_in(only)) > _MAX_NARROW_SHARE * len(base.ids):
        return False
    broke = {test for test in ids if problems[test] != "vanished"}
    if _EXIT in problems and not broke:  # These tests do not explain the exit code.
        return False
    if not _still_pass_at_base(context, command, base, lost):
        return False
    passed = {test.id for test in base.tests_in(only)} & base.passing
    request = Request(view.commit, command, Narrowing(only))
    results = (context.runner.answer(request, repeat) for repeat in range(_NARROW_REPEATS))
    return all(not r.error and ids <= r.not_passing(passed) and ids & r.failing == broke for r in results)


def _usable_record(context: CheckContext, command: str) -> Result | None:
    """Returns an earlier run of the base, if a new one could not change the verdict.

    That is so if the tests that failed in it still do, and those which the candidate loses still pass there.
    """
    runner, locked = context.runner, locked_files(context.contract)
    earlier = runner.record_of(context.base, command)
    if locked or not (earlier and earlier.passed):
        earlier = confirmed_record(context, command, locked)
    if earlier is None or (locked and earlier.unloadable - context.change.locked):
        return None
    for view in _views(context, command, earlier):
        problems = view.judge(view.result)
        lost = [test for test in earlier.tests or () if test.id in problems]
        if problems.keys() == {_EXIT} or (lost and not _still_pass_at_base(context, command, earlier, lost)):
            return None
    return earlier


def _still_pass_at_base(context: CheckContext, command: str, earlier: Result, tests: list[Test]) -> bool:
    if not (earlier.can_select and (only := selection_of(tests))):
        return False
    result = context.runner.run(context.base, command, only=Narrowing(only))
    return not result.not_passing({test.id for test in tests})


def _base_result(context: CheckContext, command: str) -> Result:
    """Returns the suite's result on the base with the locked tests added.

    If their failure hides that other tests pass, returns the result on the base without them.
    """
    runner = context.runner
    start = runner.store.with_files(context.base, locked_files(context.contract))
    result = runner.run(start, command)
    if result.error:
        result = runner.rerun(start, command)
    if start != context.base and not result.passed:
        plain = runner.run(context.base, command)
        if (plain.passed and not result.passing) or result.not_passing(plain.passing):
            start, result = context.base, plain
    runner.record(start, command, result)
    gone = result.failing - suite_on_candidate(context, command).ids
    unstable = context.unstable_ids(start, command, gone)
    return result.without(unstable) if unstable else result


def _without_user_failures(context: CheckContext, command: str, problems: Problems) -> Problems:
    """Leave out what also fails in the user's merged commit, such as a test for the next task."""
    if not (problems and context.merged):
        return problems
    theirs = context.runner.run(context.merged, command)
    new_and_failing = {test for test, kind in problems.items() if kind == "new" and test in theirs.failing}
    excused = new_and_failing | ({_EXIT} if not theirs.passed else set())
    return {test: kind for test, kind in problems.items() if test not in excused}


def _failure_finding(
    context: CheckContext,
    name: str,
    title: str,
    command: str,
    base: Result,
    result: Result,
    problems: Problems,
    *,
    restored: bool,
) -> Finding:
    groups = {
        words: sorted(t for t, k in problems.items() if k == kind) for kind, words in _DESCRIPTIONS.items()
    }
    listed = "; ".join(
        f"{plural(len(tests), 'test')} {words}: {summarize_list(tests)}"
        for words, tests in groups.items()
        if tests
    )
    summary = listed + result.offline_note
    if result.error or not listed:
        summary = f"{title} passed at the base, and now does not: {result.summary}"
    found = Finding(
        check=name,
        outcome="error" if result.error else "fail",
        summary=f"{'with the tests as they were at the base, ' * restored}{summary}",
        command=command,
        output=result.output,
    )
    if not restored and (result.error or "vanished" not in problems.values()):
        return found
    found = found._with(check="old tests")
    if not restored and set(problems.values()) != {"vanished"}:
        return found  # No permission allows shipping a failing test.
    return with_needed_may_change(
        context, found, [test for test in base.tests or () if test.id in problems], restored=restored
    )


def _guarded_tests(context: CheckContext, base: Result) -> list[Test]:
    """The base's tests that must still run. The guard "parts" has those that a new part takes over."""
    taken_over = new_python_parts(context.settings, context.runner.environment.settings(context.candidate))
    return [
        test
        for test in base.tests or ()
        if test.outcome != "broken" and not context.change.may_change_test(test)
        if not (test.file.endswith(".py") and any(is_under(test.file, folder) for folder in taken_over))
    ]


def _lost_tests(base: Result, tests: list[Test], result: Result, renames: dict[str, str]) -> Problems:
    """Returns the base's tests that fail in `result`, or no longer run."""
    ran, lacking = result.passing | result.failing, result.not_passing(base.passing)
    problems = {}
    for test in tests:
        now = test.id if test.id in ran else test._replace(file=renames.get(test.file, test.file)).id
        if test.id in base.passing and now in result.failing:
            problems[test.id] = "broke"
        elif now not in ran and (test.id in lacking or test.id in base.failing):
            problems[test.id] = "vanished"
    return problems


def _as_shipped(context: CheckContext, base: Result, result: Result) -> Problems:
    problems = _lost_tests(base, _guarded_tests(context, base), result, context.change.renames)
    known = base.failing | base.unloadable
    for test in result.tests or ():
        if test.id in result.failing and not {test.id, test.file} & known:
            if test.id in base.passing:
                problems[test.id] = "broke"
            elif test.file in context.change.paths:
                problems[test.id] = "new"
    if base.passed and not result.passed:
        problems[_EXIT] = "exit"
    return problems


def _under_old_tests(context: CheckContext, base: Result, shipped: Result, result: Result) -> Problems:
    """Compares tests and not the exit code, if it can: a coverage gate may fail without the new tests."""
    if base.tests is None:
        return {_EXIT: "exit"} if base.passed and not result.passed else {}
    tests = _guarded_tests(context, base)
    forced = {
        test.id: "forced" for test in tests if test.id in (base.failing & shipped.passing) - result.passing
    }
    return _lost_tests(base, tests, result, context.change.renames) | forced
