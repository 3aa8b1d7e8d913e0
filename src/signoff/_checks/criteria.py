"""The contract's commands pass on the candidate."""

from collections.abc import Iterator

from signoff._checks.context import Case, caveat, finding
from signoff._core.contract import Criterion, commanded
from signoff._core.files import is_runner, paths_named
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import some


def visible(case: Case) -> Iterator[Finding]:
    for criterion, _ in commanded(case.contract, hidden=False):
        result = case.run(case.candidate, criterion)
        found = _judged("criteria", case, criterion, result)._with(tests=tuple(sorted(result.passing)))
        if not result.passed and f"{case.bench.store.repo.root}/" in result.output:
            cause = "it ran the user's checkout, not the candidate, as an editable install makes it do"
            found = found._with(summary=f"{found.summary}; {cause}")
        yield found


def _judged(check: str, case: Case, criterion: Criterion, result: Result) -> Finding:
    found = finding(check, result, criterion)
    if not result.passed:
        return found
    if result.tests is None and _lost_its_report(case, criterion):
        return found._with(
            outcome="error", summary="the test runner left a report at the base, and leaves none now"
        )
    change = case.change
    if product := [
        p for p in sorted(result.skipped_by & change.paths) if not (change.judges(p) or change.is_freed(p))
    ]:
        return found._with(outcome="fail", summary=f"product code makes tests skip: {some(product)}")
    return found


def _lost_its_report(case: Case, criterion: Criterion) -> bool:
    new_runner = any(is_runner(path) and case.change.is_freed(path) for path in case.change.paths)
    return not new_runner and case.run(case.base, criterion).tests is not None


def hidden(case: Case) -> Iterator[Finding]:
    """Hidden checks run under the base's runner, since they were written for it."""
    checks = commanded(case.contract, hidden=True)
    for criterion, _ in checks:
        yield _judged("hidden", case, criterion, case.under_old_tests(criterion))
    if checks and not case.bench.site.sandbox.confines:
        yield caveat(
            "hidden", "hidden checks were unsealed: without bubblewrap, an agent could have read them"
        )


def after_the_audit(case: Case) -> Iterator[Finding]:
    """An audit takes minutes, in which the user may change a check's files outside the project."""
    for criterion, command in commanded(case.contract):
        if any(name.startswith(("/", "~", "$")) and name != "/dev/null" for name in paths_named(command)):
            commit = case.with_old_tests(criterion) if criterion.hidden else case.candidate
            if not (result := case.bench.rerun(commit, command, hidden=criterion.hidden)).passed:
                yield finding("hidden" if criterion.hidden else "criteria", result, criterion)
