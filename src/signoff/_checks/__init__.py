"""The checks. Each is a function that takes a CheckContext and yields findings.

To add one, write a module and list its function in STANDARD_CHECKS.
"""

from collections.abc import Callable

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
from signoff._checks.context import Check, CheckContext
from signoff._core.records import lacks_only_permissions, needs_of

STANDARD_CHECKS: dict[str, Check] = {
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
"""Every check that needs no agent, cheapest first."""


def prove(
    context: CheckContext, checks: dict[str, Check], announce: Callable[[str], None] = lambda name: None
) -> bool:
    """Run the checks in order until one does not pass. Their findings are added to `context.findings`.

    Returns True if all passed. A missing permission fails the proof too, but the checks continue as if it
    were granted.
    """
    for name, check in checks.items():
        announce(name)
        found = list(check(context))
        while lacks_only_permissions(found) and (needs := needs_of(found)) and context.assume_granted(needs):
            context.findings += [finding for finding in found if finding.needs]
            found = list(check(context))
        # Drop findings that list changes as allowed, while a permission is only assumed.
        context.findings += [
            f for f in found if not (f.outcome == "pass" and f.expectations and needs_of(context.findings))
        ]
        if any(finding.outcome != "pass" for finding in found):
            return False
    return bool(checks) and all(finding.outcome == "pass" for finding in context.findings)


def checks_named(*names: str) -> dict[str, Check]:
    return {name: STANDARD_CHECKS[name] for name in names}
