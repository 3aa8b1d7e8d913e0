"""Who wrote the tests that prove a change."""

from signoff._checks.context import Case, Transition, found_nothing_to_run
from signoff._core.files import paths_named, scripts_run
from signoff._core.results import Test


def authors_of(case: Case, transition: Transition) -> dict[str, list[str]]:
    """The tests that went from red to green, by author. What the project had already is the user's."""
    if not transition.tests:
        return {_of_a_command(case, transition): []}
    by_author: dict[str, list[str]] = {}
    for test in sorted(set(transition.green.tests or ())):
        if test.id in transition.tests:
            by_author.setdefault(_of_a_test(case, transition, test), []).append(test.id)
    return by_author


def _of_a_test(case: Case, transition: Transition, test: Test) -> str:
    for locked in case.contract.criteria:
        if test.file in locked.files:
            return case.authors.get(locked.command or "", "user")
    if transition.hidden:
        return case.authors.get(transition.command, "user")
    if test.file in case.change.paths and case.change.is_freed(test.file):
        return "executor"
    criterion, bench = transition.criterion, case.bench
    if criterion:
        before = case.run(case.base, criterion)
    else:
        before = bench.once_green(case.base, transition.command) or bench.run(case.base, transition.command)
    broken = {other.file for other in before.tests or () if other.outcome == "broken"}
    could_not_load = bool(broken & {test.file, ""}) and test.file not in case.change.paths
    return "user" if test.id in before.failing or could_not_load else "executor"


def _of_a_command(case: Case, transition: Transition) -> str:
    """For a command that gives only an exit code."""
    criterion, change = transition.criterion, case.change
    if criterion is None:
        return "executor"
    if not (criterion.files or criterion.hidden):
        before = case.run(case.base, criterion)
        edited = [path for path in change.paths - change.locked if change.judges(path)]
        names = paths_named(transition.command)
        is_named = any(f"{path}/".startswith(f"{name}/") for path in edited for name in names)
        if edited and (is_named or before.passed or found_nothing_to_run(before)):
            return "executor"
        if any(path not in change.paths for path in scripts_run(transition.command)):
            return "user"
    return case.authors.get(transition.command, "user")
