"""The contract's commands pass on the candidate."""

from collections.abc import Iterator

from signoff._checks.case import Case, caveat, finding
from signoff._core.contract import commanded
from signoff._core.records import Finding


def visible(case: Case) -> Iterator[Finding]:
    for criterion, _ in commanded(case.contract, hidden=False):
        result = case.run(case.candidate, criterion)
        found = finding("criteria", result, criterion)._with(tests=tuple(sorted(result.passing)))
        checkout = f"{case.bench.store.repo.root}/"
        if not result.passed and checkout in result.output:
            cause = "it ran the user's checkout, not the candidate, as an editable install makes it do"
            found = found._with(summary=f"{found.summary}; {cause}")
        yield found


def hidden(case: Case) -> Iterator[Finding]:
    """Hidden checks run under the base's runner, since they were written for it."""
    checks = commanded(case.contract, hidden=True)
    for criterion, _ in checks:
        yield finding("hidden", case.under_old_tests(criterion), criterion)
    if not checks:
        yield caveat(
            "hidden", "no hidden check: only the auditor guards against code made to fit the visible tests"
        )
    elif not case.bench.site.sandbox.confines:
        yield caveat(
            "hidden", "hidden checks were unsealed: without bubblewrap, an agent could have read them"
        )
