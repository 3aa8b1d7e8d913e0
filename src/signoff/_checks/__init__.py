"""The checks. Each is a function from a case to findings. A new one is one file, and one line here."""

from collections.abc import Callable, Sequence

from signoff._checks import (
    absence,
    claims,
    control,
    criteria,
    earlier,
    flaky,
    hygiene,
    knockout,
    old_tests,
    red,
    scope,
    suite,
)
from signoff._checks.case import Case, Check
from signoff._core.records import Finding

PROOF: dict[str, Check] = {
    "change": scope.changed,
    "scope": scope.check,
    "hygiene": hygiene.check,
    "criteria": criteria.visible,
    "absence": absence.check,
    "old tests": old_tests.check,
    "hidden": criteria.hidden,
    "red": red.check,
    "flaky": flaky.check,
    "control": control.check,
    "claims": claims.check,
    "quick": suite.quick,
    "suite": suite.full,
    "earlier": earlier.check,
    "knock-out": knockout.check,
}
"""Every check that code alone decides, cheapest first."""


def prove(case: Case, checks: dict[str, Check], announce: Callable[[str], None] = lambda name: None) -> bool:
    """Run checks in order until one does not pass. The findings gather in the case."""
    for name, check in checks.items():
        announce(name)
        found = list(check(case))
        case.findings += found
        if found and not passed(found):
            return False
    return passed(case.findings)


def passed(findings: Sequence[Finding]) -> bool:
    return bool(findings) and all(finding.outcome == "pass" for finding in findings)


def chosen(*names: str) -> dict[str, Check]:
    return {name: PROOF[name] for name in names}
