"""The candidate changes something, and only what it may."""

from collections.abc import Iterator

from signoff._agents.house_rules import HOUSE_RULES
from signoff._checks.context import Case, needing
from signoff._checks.expectations import expectations_in
from signoff._core.config import FILE_NAME
from signoff._core.contract import Contract
from signoff._core.files import is_test
from signoff._core.globs import matches
from signoff._core.permissions import Permissions, patterns_for
from signoff._core.records import Finding
from signoff._core.text import count, some

_SIGNOFFS_OWN = (f"/{FILE_NAME}", f"/{HOUSE_RULES}", "/.signoff/")


def changed(case: Case) -> Iterator[Finding]:
    paths = case.change.paths - case.change.locked
    summary = f"the attempt changed {count(len(paths), 'file') if paths else 'nothing'}"
    yield Finding(check="change", outcome="pass" if paths else "fail", summary=summary)


def check(case: Case) -> Iterator[Finding]:
    change = case.change
    paths = sorted(change.paths - change.locked)
    protected = [
        path
        for path in paths
        if matches(_SIGNOFFS_OWN, path) or (path not in change.added and matches(case.settings.protect, path))
        if not matches(case.freed_by_user, path)
    ]
    if protected:
        found = Finding(
            check="scope", outcome="fail", summary=f"protected files were changed: {some(protected)}"
        )
        needs = Permissions(may_change=patterns_for(protected), from_user=True)
        yield needing(case, found, needs, expectations_in(change, protected))
    beyond_the_users = _outside(case.stated, paths) if case.stated else []
    if outside := sorted({*_outside(case.contract, paths), *beyond_the_users}):
        scope = case.stated.scope if case.stated and beyond_the_users else case.contract.scope
        summary = f"files were changed outside the task's scope ({some(list(scope))}): {some(outside)}"
        found = Finding(check="scope", outcome="fail", summary=summary)
        needs = Permissions(scope=patterns_for(outside), from_user=bool(beyond_the_users))
        yield needing(case, found, needs, expectations_in(change, outside))


def _outside(contract: Contract, paths: list[str]) -> list[str]:
    allowed = (*contract.scope, *contract.may_change)
    return [path for path in paths if contract.scope and not matches(allowed, path) and not is_test(path)]
