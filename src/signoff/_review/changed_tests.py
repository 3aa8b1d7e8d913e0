"""Which existing tests a change edits, skips or removes."""

import ast
import re
from collections.abc import Iterator

from signoff._checks.context import CheckContext
from signoff._checks.expectations import expectations_in
from signoff._core.parts import suites_of
from signoff._review.records import ChangedTest

_WHERE = re.compile(r"(.*?)(?::(\d+)(?:, in (.*))?)?")
_SAYS_NOTHING = re.compile(r"(?m)^\s*(?:(?:import|from|use|package)\s.*|(?:#|//)(?![\[!]|go:| ?\+build).*)$")
"""Imports and comments."""
_TOKEN = re.compile(r""",\s*(?=[)\]}]|\Z)|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|\S)""")
_LEAVES_EARLY = re.compile(
    r"(?mi)^\s*(return;?\s*$|try\b)|\b(skip|xfail|expectedFailure|should_panic|ignore\]|exit\b)"
)
_RUNS_UNASKED = re.compile(r"(^|/)((site|user)customize\.py|[^/]*\.pth)$")


def _tokens(text: str) -> list[str]:
    """Without imports, comments, kinds of quote, and commas before a closing bracket."""
    found = _TOKEN.findall(_SAYS_NOTHING.sub("", text))
    return [f'"{token[1:-1]}"' if token[0] == "'" else token for token in found if token]


def _statements(body: list[ast.stmt], holder: str = "") -> Iterator[tuple[str, range]]:
    """The meaning and the lines of each statement of a module or a class, except for imports."""
    for node in body:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        if isinstance(node, ast.ClassDef):
            head = "".join(map(ast.dump, (*node.decorator_list, *node.bases, *node.keywords)))
            yield node.name + head, range(first, node.body[0].lineno)
            yield from _statements(node.body, holder + node.name)
        elif not isinstance(node, ast.Import | ast.ImportFrom):
            yield holder + ast.dump(node), range(first, (node.end_lineno or first) + 1)


def _changed_python_lines(old: str, new: str) -> set[int] | None:
    """The old lines of the statements whose meaning has changed. None if a text is not Python."""
    try:
        before, after = (list(_statements(ast.parse(text.lstrip("\ufeff")).body)) for text in (old, new))
    except (SyntaxError, ValueError, RecursionError):
        return None
    kept = dict(after)
    return {line for meaning, lines in before if meaning not in kept for line in lines}


def changed_tests(context: CheckContext) -> list[ChangedTest]:
    lost = list(_no_longer_run(context))
    deleted = {test.path for test in lost}.difference(context.runner.store.entries(context.candidate).keys())
    return [*lost, *(test for test in _edited(context) if test.path not in deleted)]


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
    edits, text = {edit.path: edit for edit in change.edits}, change.store.text
    edited = [edit.path for edit in change.edits if edit.old and change.is_test_or_support(edit.path)]
    in_python = {
        path: _changed_python_lines(text(edits[path].old), text(edits[change.renames.get(path, path)].new))
        for path in edited
        if path.endswith(".py")
    }
    for hunk in expectations_in(change, edited):
        where = _WHERE.fullmatch(hunk.where.replace("\n", " "))
        assert where
        line, changed_lines = int(where[2] or 0), in_python.get(where[1])
        is_changed = _tokens(hunk.old) != _tokens(hunk.new)
        if changed_lines is not None:  # In Python, indentation and a closing comma have a meaning.
            overlaps = not changed_lines.isdisjoint(range(line, line + hunk.old.count("\n") + 2))
            is_changed = overlaps or (is_changed and bool(_LEAVES_EARLY.search(hunk.new) and not hunk.old))
        # Lines that are only added change a test if they can end it early.
        if is_changed and (hunk.old or _LEAVES_EARLY.search(hunk.new)):
            name = f"{where[1]}::{where[3]}" if where[3] else where[1]
            yield ChangedTest(
                change="changed", name=name, path=where[1], line=line, old=hunk.old, new=hunk.new
            )
    for path in filter(_RUNS_UNASKED.search, sorted(change.added)):
        yield ChangedTest(
            change="changed", name=path, path=path, new="a new file that Python runs at its start"
        )
