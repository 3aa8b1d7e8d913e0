"""The `simpler` check: a refactor changes no existing test, and makes the code smaller or simpler."""

from collections.abc import Iterator

from signoff._checks.context import CheckContext
from signoff._core.code_size import Size, is_simpler, size_of_code
from signoff._core.files import is_code, is_runner
from signoff._core.records import Finding
from signoff._core.text import summarize_list


def check(context: CheckContext) -> Iterator[Finding]:
    change = context.change
    test_side = {edit.path for edit in change.edits if change.is_test_or_support(edit.path)}
    if tests := sorted(path for path in test_side if path not in change.added or is_runner(path)):
        yield Finding(
            check="simpler",
            outcome="fail",
            summary=f"a refactor may not change tests: {summarize_list(tests)}",
        )
        return
    before = after = Size(0, 0)
    for edit in (edit for edit in change.edits if edit.path not in test_side):
        old, new = (size_of_code(edit.path, text) for text in change.product_part(edit))
        if not is_code(edit.path):
            # Only growth counts here, so moving code into such a file, or cutting prose, gains nothing.
            old, new = Size(0, 0), Size(max(0, new.tokens - old.tokens), 0)
        before = Size(before.tokens + old.tokens, before.branches + old.branches)
        after = Size(after.tokens + new.tokens, after.branches + new.branches)
    summary = f"{before.tokens} to {after.tokens} tokens, {before.branches} to {after.branches} branches"
    simpler = is_simpler(before, after)
    yield Finding(
        check="simpler",
        outcome="pass" if simpler else "fail",
        summary=summary if simpler else f"the code is no smaller or simpler: {summary}",
    )
