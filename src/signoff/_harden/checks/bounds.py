"""The `bounds` check: which files `harden` may change, and how many lines."""

import difflib
from collections.abc import Collection, Iterator

from signoff._checks.context import Check, CheckContext, caveat
from signoff._core.harden_config import HardenConfig
from signoff._core.records import Finding
from signoff._core.text import summarize_list
from signoff._harden.settings import covers


def within(settings: HardenConfig, reproducers: Collection[str], *, limit_lines: bool) -> Check:
    """Build the check. With `limit_lines`, it also limits the number of changed lines.

    `reproducers` are the paths of shipped reproducers. They may not be changed, even if their names look like
    product code.
    """

    def check(context: CheckContext) -> Iterator[Finding]:
        change = context.change
        edits = change.non_test_edits
        if tests := [edit.path for edit in edits if edit.path in reproducers]:
            summary = f"changed the regression test of an earlier fix: {summarize_list(tests)}"
            yield Finding(check="bounds", outcome="fail", summary=summary)
        if outside := [edit.path for edit in edits if not covers(settings, edit.path)]:
            summary = f"changed what `include` and `exclude` leave out: {summarize_list(outside)}"
            yield Finding(check="bounds", outcome="fail", summary=summary)
        lines = sum(_changed_lines(*change.product_part(edit)) for edit in edits) if limit_lines else 0
        if lines > settings.max_fix_lines:
            summary = f"it changes {lines} lines, and harden.max_fix_lines is {settings.max_fix_lines}"
            yield Finding(check="bounds", outcome="fail", summary=summary)
        if not context.runner.environment.sandbox.is_on:
            yield caveat("bounds", "without a sandbox, the agent could have read what the other teams wrote")

    return check


def _changed_lines(old: str, new: str) -> int:
    opcodes = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines()).get_opcodes()
    return sum(max(j - i, m - k) for tag, i, j, k, m in opcodes if tag != "equal")
