"""A test that flips on one commit proves nothing, so the proof is run again."""

from collections.abc import Iterator

from signoff._checks.context import Case, Transition, finding, only_looks
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import some

_MOST_REPEATS = 4
_REPEAT_SECONDS = 0.5


def check(case: Case) -> Iterator[Finding]:
    for transition in case.transitions:
        if only_looks(transition.command) or not (result := _first_failure(case, transition)):
            continue
        commit = case.subject(transition)
        if transition.files and not transition.holds_in(case.trial(transition, commit)):
            # Twice without the other tests: it may simply need them, so from here on they run too.
            transition.narrow = False
            if not (result := _first_failure(case, transition)):
                continue
        flipped = some(sorted(result.lacks(transition.tests))) or "the command"
        summary = f"the proof is flaky: {flipped} passed, and then did not on the same commit"
        case.bench.mark_flaky(
            commit, transition.command, Result(exit=1, output=result.output, trouble=summary)
        )
        yield finding("flaky", result, transition.criterion, summary)._with(outcome="fail")
        return


def _first_failure(case: Case, transition: Transition) -> Result | None:
    """Repeat once in any case, and up to four times while that takes under half a second."""
    spent = 0.0
    for _ in range(_MOST_REPEATS):
        result = case.trial(transition, case.subject(transition))
        if not transition.holds_in(result):
            return result
        spent += result.seconds
        if spent > _REPEAT_SECONDS:
            break
    return None
