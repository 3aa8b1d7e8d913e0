"""Red before green: at least one check fails without the candidate's product code."""

import re
import shutil
from collections.abc import Iterator

from signoff._checks.authors import authors_of
from signoff._checks.context import Case, Transition, caveat, finding, name_of_check, needing, only_looks
from signoff._checks.expectations import expectations_in
from signoff._core.contract import Criterion, commanded
from signoff._core.files import is_code, is_test, paths_named, words_of
from signoff._core.permissions import Permissions, patterns_for
from signoff._core.records import Finding
from signoff._core.text import some

_GREEN = (
    "passes before any work, so it would prove nothing. Name a test that does not exist yet, "
    "or mark a refactor as keep-green"
)
_NOT_FOUND = re.compile(r": ([\w.+-]+): (?:command )?not found$", re.M)
_ONLY_AUDITED = "so only the auditor judged this change"


def gate(case: Case) -> Iterator[Finding]:
    """Before any work: "pass" for a command that is red at the base, "fail" for a green one."""
    for criterion, command in commanded(case.contract):
        result = case.run(case.base, criterion)
        found = finding("red gate", result, criterion)
        missing = [name for name in _NOT_FOUND.findall(result.output) if not shutil.which(name)]
        missing = [name for name in missing if name in words_of(command)]
        if missing and not (result.passed or case.settings.setup or case.change.founding):
            yield found._with(outcome="error", summary=f"the command never ran: {missing[0]} is not on PATH")
        elif result.passed:
            yield found._with(outcome="fail", summary=f"check {criterion.id} {_GREEN}")
        else:
            summary = f"before the work, check {criterion.id} fails, as it should: {result.summary}"
            yield found._with(outcome="pass", summary=summary)


def can_gain_tests(case: Case) -> list[Criterion]:
    """The visible checks that run tests, and that a new test would therefore turn red on the base."""
    return [
        criterion
        for criterion, command in commanded(case.contract, hidden=False)
        if not only_looks(command) and not criterion.files
        if case.run(case.base, criterion).tests or _runs_tests(command, case.settings.suite)
    ]


def _runs_tests(command: str, suite: str | None) -> bool:
    """For a runner that gives only an exit code."""
    named = (name for path in paths_named(command) if not path.startswith("/") for name in (path, f"{path}/"))
    return command == suite or any(is_test(name) and name != "test/" for name in named)


def check(case: Case) -> Iterator[Finding]:
    if case.contract.keep_green:
        return
    if case.change.founding:
        yield caveat("red", "the base has no code, so the candidate brought its own runner and tests")
        return
    commands = commanded(case.contract)
    case.transitions = [t for criterion, command in commands if (t := _transition(case, criterion, command))]
    brings_tests = bool(new_test_text(case))
    if not commands and brings_tests and case.settings.suite and case.change.product_edits:
        case.transitions = _by_the_suite(case)
    if case.transitions:
        yield from (found for transition in case.transitions for found in _went_red(case, transition))
    elif not commands and (reason := _why_no_test_is_offered(case, brings_tests)):
        yield caveat("red", f"{reason}, {_ONLY_AUDITED}")
    elif not (case.change.only_tests and brings_tests):  # Knock-out proves a change that only adds tests.
        yield _nothing_went_red(case)


def _went_red(case: Case, transition: Transition) -> Iterator[Finding]:
    name = name_of_check(transition.criterion)
    authors = authors_of(case, transition)
    for author, tests in authors.items():
        what = some(tests, 3) if len(authors) > 1 else "the tests that turn green" if tests else "it"
        summary = f"{name} fails without the change: {transition.red.summary}. The {author} wrote {what}"
        yield finding("red", transition.red, transition.criterion, summary)._with(
            outcome="pass", command=transition.command, written_by=author, tests=tuple(tests)
        )


def _why_no_test_is_offered(case: Case, brings_tests: bool) -> str | None:
    """For a task with no command. None if the candidate brings a new test that runs."""
    command = case.settings.quick or case.settings.suite
    if not (brings_tests and command):
        return (
            "there is no suite to run the new tests"
            if brings_tests
            else "there is no command and no new test"
        )
    after = case.bench.run(case.candidate, command)
    if after.tests is None:
        if any(case.change.judges(path) and is_code(path) for path in case.change.added):
            return None
    else:
        before = case.bench.run(case.base, command)
        known = {test.id for test in before.tests or ()}
        renamed = known - {test.id for test in after.tests}
        if len((after.passing | after.failing) - known) > len(renamed):
            return None
        if skipped := sorted(after.skipped - known):
            return f"the new tests were skipped ({some(skipped)})"
    return "it adds no test that the suite runs, and the tests that it edits do not fail without the change"


def _nothing_went_red(case: Case) -> Finding:
    change, commands = case.change, commanded(case.contract, hidden=False)
    if not change.product_edits:
        paths = change.paths - change.locked
        found = Finding(check="red", outcome="fail", summary="only runner files or test data changed")
        needs = Permissions(may_change=patterns_for(paths), from_user=_has_users_check(case))
        if not all(map(change.is_freed, paths)):
            return needing(case, found, needs, expectations_in(change, paths))
    runs = [
        (case.run(case.base, criterion), case.run(case.candidate, criterion)) for criterion, _ in commands
    ]
    skipped = sorted({test for before, after in runs for test in after.skipped - before.skipped})
    if skipped:
        summary = f"no test that ran fails without the change, and these were skipped: {some(skipped)}"
    else:
        which = "the tests that the task's checks run" if commands else "the new tests"
        summary = f"{which} pass without the change too, so they prove nothing"
    summary += ". Add one that fails without it"
    return needing_keep_green(case, Finding(check="red", outcome="fail", summary=summary))


def needing_keep_green(case: Case, found: Finding) -> Finding:
    return needing(case, found, Permissions(keep_green=True, from_user=_has_users_check(case)))


def _has_users_check(case: Case) -> bool:
    return any(case.is_users(criterion) for criterion, _ in commanded(case.contract))


def _transition(case: Case, criterion: Criterion, command: str) -> Transition | None:
    before = case.run(case.base, criterion)
    green = case.under_old_tests(criterion) if criterion.hidden else case.run(case.candidate, criterion)
    if criterion.hidden or only_looks(command) or _base_can_tell(case, command):
        return None if before.passed else Transition(criterion, command, before, green, authored=False)
    red = case.run(case.change.red, criterion)
    authored = not (before.failing & green.passing or criterion.files)
    transition = Transition(criterion, command, red, green, authored)
    red_by_a_gate_alone = before.passed and green.tests and not transition.tests
    return None if red.passed or red_by_a_gate_alone else transition


def _base_can_tell(case: Case, command: str) -> bool:
    """Whether the run on the base is the red one: the tests did not change, or changing them is the task."""
    change = case.change
    edited = change.paths - change.locked
    if not change.product_edits:
        return all(change.is_freed(path) and not (path in change.added and is_code(path)) for path in edited)
    judging = set(filter(change.judges, edited))
    untouched = change.old() == case.candidate and not judging & paths_named(command)
    return untouched and not any(map(change.is_freed, judging))


def _by_the_suite(case: Case) -> list[Transition]:
    command = case.settings.quick or case.settings.suite
    assert command
    red, green = case.bench.run(case.change.red, command), case.bench.run(case.candidate, command)
    transition = Transition(None, command, red, green, authored=True)
    return (
        [transition] if transition.tests or (green.tests is None and green.passed and not red.passed) else []
    )


def new_test_text(case: Case) -> str:
    """The lines that the candidate adds to tests."""
    store, lines = case.bench.store, []
    for edit in store.edits(case.base, case.change.red):
        if edit.new and is_code(edit.path):
            known = set(store.text(edit.old).splitlines())
            lines += [line for line in store.text(edit.new).splitlines() if line not in known]
    return "\n".join(lines).strip()
