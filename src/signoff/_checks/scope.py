"""The candidate changes something, and only what it may."""

from collections.abc import Iterator

from signoff._checks.case import Case
from signoff._core.config import FILE_NAME
from signoff._core.contract import matches
from signoff._core.files import is_test
from signoff._core.records import Finding
from signoff._core.text import count, some
from signoff._roles.prompts import HOUSE_RULES

_SIGNOFFS_OWN = (f"/{FILE_NAME}", f"/{HOUSE_RULES}", "/.signoff/")


def changed(case: Case) -> Iterator[Finding]:
    paths = case.change.paths - case.change.locked
    summary = f"{count(len(paths), 'file')} changed" if paths else "the attempt changed nothing"
    yield Finding(check="change", outcome="pass" if paths else "fail", summary=summary)


def check(case: Case) -> Iterator[Finding]:
    change, contract = case.change, case.contract
    paths = sorted(change.paths - change.locked)
    protected = [
        path
        for path in paths
        if matches(_SIGNOFFS_OWN, path) or (path not in change.added and matches(case.settings.protect, path))
        if not matches(case.freed_by_user, path)
    ]
    allowed = (*contract.scope, *contract.may_change)
    outside = [path for path in paths if contract.scope and not matches(allowed, path) and not is_test(path)]
    if protected:
        yield Finding(
            check="scope", outcome="fail", summary=f"protected files were changed: {some(protected)}"
        )
    if outside:
        summary = f"changed outside the task's scope ({some(list(contract.scope))}): {some(outside)}"
        yield Finding(check="scope", outcome="fail", summary=summary)
