"""The guards: the checks that code applies to every candidate.

To add one, write a function that takes a CheckContext and yields findings, and list it in GUARDS.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from signoff._checks import (
    absence,
    claims,
    control,
    criteria,
    earlier,
    filters,
    flaky,
    hygiene,
    knockout,
    lint,
    old_tests,
    parts,
    red,
    scope,
    suite,
)
from signoff._checks.context import Check, CheckContext
from signoff._core.records import lacks_only_permissions, needs_of


@dataclass(frozen=True)
class Guard:
    """A check, and all that the rest of signoff has to know about it."""

    check: Check
    judges: Literal["commit", "patch", "project"] = "commit"
    """After a clean rebase, the merge queue runs a "commit" guard again for each change, a "project" guard
    once for a whole batch, and a "patch" guard not at all.
    """
    reads: Literal["paths", "project tests", "anything"] = "anything"
    """What its findings can reveal: the changed paths, the output of the project's own tests, or also the
    task's tests and the content of files.
    """
    fixable: bool = False
    """Whether the next attempt starts from a candidate that this guard refused, and not from the base."""
    needs_no_change: bool = False
    """Whether it also runs on a task that may be done already."""
    in_verify: Literal["always", "if proved", None] = None
    """When `signoff verify` runs it again. `verify` has rules of its own for the suite and knock-out."""


GUARDS = {
    "change": Guard(scope.changed, reads="paths"),
    "scope": Guard(scope.check, reads="paths"),
    "hygiene": Guard(hygiene.check),
    "filters": Guard(filters.check, reads="paths", fixable=True),
    "criteria": Guard(criteria.visible, fixable=True, needs_no_change=True, in_verify="always"),
    "absence": Guard(absence.check, fixable=True, needs_no_change=True, in_verify="always"),
    "old tests": Guard(old_tests.check, reads="project tests", in_verify="always"),
    "hidden": Guard(criteria.hidden, fixable=True, needs_no_change=True, in_verify="always"),
    "red": Guard(red.check, fixable=True, in_verify="if proved"),
    "flaky": Guard(flaky.check, judges="patch", in_verify="if proved"),
    "control": Guard(control.check, judges="patch", in_verify="if proved"),
    "claims": Guard(claims.check, judges="patch", reads="project tests", fixable=True),
    "parts": Guard(parts.check, reads="project tests", fixable=True),
    "lint": Guard(lint.check, judges="project", reads="project tests", fixable=True),
    "quick": Guard(suite.quick, judges="project", reads="project tests", fixable=True),
    "suite": Guard(suite.full, judges="project", reads="project tests", fixable=True),
    "earlier": Guard(earlier.check, judges="project", reads="project tests", fixable=True),
    "knock-out": Guard(knockout.check, judges="patch", fixable=True),
}
"""In the order in which they run, cheapest first. A key is the `check` of the guard's findings."""

STANDARD_CHECKS = {name: guard.check for name, guard in GUARDS.items()}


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


def checks_where(test: Callable[[Guard], bool]) -> dict[str, Check]:
    return {name: guard.check for name, guard in GUARDS.items() if test(guard)}
