"""The candidate must change something, and only files that it is allowed to change."""

from collections.abc import Iterator

from signoff._agents.house_rules import HOUSE_RULES
from signoff._checks.context import CheckContext, with_needed_permissions
from signoff._checks.expectations import expectations_in
from signoff._core.config import FILE_NAME
from signoff._core.contract import Contract
from signoff._core.files import is_test
from signoff._core.globs import matches
from signoff._core.permissions import Permissions, patterns_for
from signoff._core.records import Finding
from signoff._core.text import plural, summarize_list

SIGNOFF_FILES = (f"/{FILE_NAME}", f"/{HOUSE_RULES}", "/.signoff/")


def changed(context: CheckContext) -> Iterator[Finding]:
    paths = context.change.paths - context.change.locked
    summary = f"the attempt changed {plural(len(paths), 'file') if paths else 'nothing'}"
    yield Finding(check="change", outcome="pass" if paths else "fail", summary=summary)


def check(context: CheckContext) -> Iterator[Finding]:
    change = context.change
    paths = sorted(change.paths - change.locked)
    protected = [
        path
        for path in paths
        if matches(SIGNOFF_FILES, path)
        or (path not in change.added and matches(context.settings.protect, path))
        if not matches(context.users_may_change, path)
    ]
    if protected:
        found = Finding(
            check="scope",
            outcome="fail",
            summary=f"protected files were changed: {summarize_list(protected)}",
        )
        needs = Permissions(may_change=patterns_for(protected), from_user=True)
        yield with_needed_permissions(context, found, needs, expectations_in(change, protected))
    outside_user_scope = _outside(context.stated, paths) if context.stated else []
    if outside := sorted({*_outside(context.contract, paths), *outside_user_scope}):
        scope = context.stated.scope if context.stated and outside_user_scope else context.contract.scope
        summary = (
            f"files were changed outside the task's scope ({summarize_list(list(scope))}): "
            f"{summarize_list(outside)}"
        )
        found = Finding(check="scope", outcome="fail", summary=summary)
        needs = Permissions(scope=patterns_for(outside), from_user=bool(outside_user_scope))
        yield with_needed_permissions(context, found, needs, expectations_in(change, outside))


def _outside(contract: Contract, paths: list[str]) -> list[str]:
    allowed = (*contract.scope, *contract.may_change)
    return [path for path in paths if contract.scope and not matches(allowed, path) and not is_test(path)]
