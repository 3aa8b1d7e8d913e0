"""A missing test is shown by a knock-out that the suite misses, and mended by a test that notices it."""

from collections.abc import Iterator

from signoff._checks.check_runner import Bench
from signoff._checks.context import Case, Check
from signoff._checks.knockout import effect_of, new_tests, patience
from signoff._checks.mutations import Knockout
from signoff._core.records import Finding
from signoff._core.text import some
from signoff._harden.mutations import knockouts_at
from signoff._host.store import Entry


def unwatched(
    bench: Bench, commit: str, suite: str | None, path: str, line: int
) -> Iterator[tuple[Knockout, Entry]]:
    """The knock-outs at this place that make no difference to the suite."""
    store = bench.store
    entry = store.entries(commit).get(path)
    before = bench.run(commit, suite) if suite else None
    for knockout in knockouts_at(path, store.text(entry), line):
        assert entry
        broken = store.write(knockout.text, entry.mode)
        if suite and before and (before.passed or before.passing):
            after = bench.trial(store.vary(commit, {path: broken}), suite, seconds=patience(before))
            if after.lacks(before.passing) or (before.passed and not after.passed):
                continue
        yield knockout, broken


def closed_at(path: str, line: int) -> Check:
    def check(case: Case) -> Iterator[Finding]:
        if product := [edit.path for edit in case.change.product_edits]:
            yield Finding(
                check="gap", outcome="fail", summary=f"only tests may change, and not {some(product)}"
            )
            return
        transitions = new_tests(case)
        for knockout, entry in (
            unwatched(case.bench, case.base, case.settings.suite, path, line) if transitions else ()
        ):
            for transition in transitions:
                if effect_of(case, [transition], path, entry) == "failed":
                    case.transitions = [transition]
                    piece = f"{knockout.what} at {path}:{knockout.line}"
                    yield Finding(
                        check="red",
                        outcome="pass",
                        summary=f"only the new tests fail when {piece} is knocked out",
                        criterion=transition.criterion and transition.criterion.id,
                        command=transition.command,
                    )
                    return
        summary = f"no new test notices a knock-out at {path}:{line} that the suite missed before"
        yield Finding(check="gap", outcome="fail", summary=summary)

    return check
