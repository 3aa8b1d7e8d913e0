"""The tests and the runner as they were at the base decide, whatever the candidate made of them."""

import difflib
from collections.abc import Iterator

from signoff._checks.case import Case, finding, found_nothing_to_run, only_looks
from signoff._core.contract import Criterion, commanded
from signoff._core.files import is_code, is_test, paths_named
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import some

WAY_OUT = "Leave them as they were. If they must change, reply `blocked`: the contract needs may_change"


def check(case: Case) -> Iterator[Finding]:
    change = case.change
    tests = [
        edit for edit in change.edits if edit.old and is_test(edit.path) and not change.is_freed(edit.path)
    ]
    deleted = [
        e.path for e in tests if not e.new and is_code(e.path) and not is_test(change.renames.get(e.path, ""))
    ]
    if deleted:
        yield Finding(
            check="old tests", outcome="fail", summary=f"tests were deleted: {some(deleted)}. {WAY_OUT}"
        )
        return
    for criterion, command in commanded(case.contract, hidden=False):
        if not only_looks(command):
            yield from _holds(case, criterion, command)
    store = case.bench.store
    if rewritten := [e.path for e in tests if e.new and _loses_lines(store.text(e.old), store.text(e.new))]:
        summary = f"for the auditor: existing tests were edited, not just added to: {some(rewritten)}"
        yield Finding(check="old tests", outcome="pass", summary=summary)


def _holds(case: Case, criterion: Criterion, command: str) -> Iterator[Finding]:
    change = case.change
    new_tests = set(filter(change.judges, (change.added - change.locked) & paths_named(command)))
    held = case.under_old_tests(criterion)
    before = case.run(case.base, criterion)
    old = [test for test in before.tests or () if not change.is_freed(test.file)]
    wanted = {test.id for test in old if test.outcome in ("passed", "failed")}
    unfixed = wanted & before.failing - held.passing
    start = case.bench.store.with_files(case.base, criterion.files)
    missed = held.lacks(wanted) | unfixed - case.unstable(start, command, unfixed)
    if not missed and (held.passed or _only_new_tests_are_missing(before, held, new_tests)):
        return
    culprits = [edit.path for edit in case.bench.store.edits(change.old(new_tests), case.candidate)]
    setting = f"with {some(culprits)} as at the base, " if culprits else ""
    what = (
        f"these do not pass: {some(sorted(missed))}"
        if missed
        else f"the command does not pass: {held.summary}"
    )
    yield finding("old tests", held, criterion, f"{setting}{what}. {WAY_OUT}")._with(outcome="fail")


def _only_new_tests_are_missing(before: Result, held: Result, new_tests: set[str]) -> bool:
    """Whether the command fails only for want of the new tests, or of the runner that they need."""
    if any(test.id in held.failing and test.file and test.file not in new_tests for test in held.tests or ()):
        return False
    only_a_gate_failed = bool(held.passing) and not held.failing and not held.trouble
    had_test_files = any(test.file for test in before.tests or ())
    had_no_tests = found_nothing_to_run(before) or (held.ran_no_test and not had_test_files)
    return only_a_gate_failed or bool(new_tests) or had_no_tests


def _loses_lines(old: str, new: str) -> bool:
    opcodes = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines()).get_opcodes()
    return any(tag in ("replace", "delete") for tag, *_ in opcodes)
