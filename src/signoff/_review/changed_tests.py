"""Which existing tests a change edits, skips or removes."""

import re
from collections.abc import Iterator

from signoff._checks.context import CheckContext
from signoff._checks.expectations import expectations_in
from signoff._core.parts import suites_of
from signoff._review.records import ChangedTest

_WHERE = re.compile(r"(.*?)(?::(\d+)(?:, in (.*))?)?")
_SAYS_NOTHING = re.compile(r"(?m)^\s*(?:(?:import|from|use|package)\s.*|(?:#|//)(?![\[!]|go:| ?\+build).*)$")
"""Imports and comments."""
_LEAVES_EARLY = re.compile(
    r"(?mi)^\s*(return;?\s*$|try\b)|\b(skip|xfail|expectedFailure|should_panic|ignore\]|exit\b)"
)
_RUNS_UNASKED = re.compile(r"(^|/)((site|user)customize\.py|[^/]*\.pth)$")


def _same_meaning(old: str, new: str) -> bool:
    """Whether the two differ only in imports, comments, white space, kinds of quote and closing commas."""
    plain = (re.sub(r"\s+", "", _SAYS_NOTHING.sub("", text)).replace("'", '"') for text in (old, new))
    return len({re.sub(r",(?=[)\]}]|$)", "", text) for text in plain}) == 1


def changed_tests(context: CheckContext) -> list[ChangedTest]:
    return [*_no_longer_run(context), *_edited(context)]


def _no_longer_run(context: CheckContext) -> Iterator[ChangedTest]:
    for suite in suites_of(context.settings):
        before, after = (context.runner.run(commit, suite) for commit in (context.base, context.candidate))
        if after.error or any(test.outcome == "broken" for test in after.tests or ()):
            continue  # Tests that cannot load are a regression, and reported as one.
        gone = before.failing - {test.id for test in after.tests or ()}
        unstable = context.unstable_ids(context.base, suite, gone)
        lost = after.not_passing(before.passing) | before.failing.difference(unstable)
        for test in before.tests or ():
            moved = test._replace(file=context.change.renames.get(test.file, test.file)).id
            if test.id in lost and test.outcome != "broken" and moved not in after.passing | after.failing:
                change = "skipped" if moved in after.skipped else "removed"
                yield ChangedTest(change=change, name=test.id, path=test.file)


def _edited(context: CheckContext) -> Iterator[ChangedTest]:
    change = context.change
    edited = [edit.path for edit in change.edits if edit.old and change.is_test_or_support(edit.path)]
    for hunk in expectations_in(change, edited):
        where = _WHERE.fullmatch(hunk.where.replace("\n", " "))
        assert where
        # Lines that are only added change a test if they can end it early.
        if (hunk.old or _LEAVES_EARLY.search(hunk.new)) and not _same_meaning(hunk.old, hunk.new):
            name = f"{where[1]}::{where[3]}" if where[3] else where[1]
            line = int(where[2] or 0)
            yield ChangedTest(
                change="changed", name=name, path=where[1], line=line, old=hunk.old, new=hunk.new
            )
    for path in filter(_RUNS_UNASKED.search, sorted(change.added)):
        yield ChangedTest(
            change="changed", name=path, path=path, new="a new file that Python runs at its start"
        )
