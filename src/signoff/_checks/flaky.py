"""A test that flips on one commit proves nothing, so the proof is run again."""

from collections.abc import Iterator

from signoff._checks.case import Case, finding, only_looks
from signoff._checks.control import subject, trial
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import some

_MOST_REPEATS = 4
_REPEAT_SECONDS = 0.5


def check(case: Case) -> Iterator[Finding]:
    """Once more in any case, and up to four times while that takes under half a second."""
    for transition in case.transitions:
        if only_looks(transition.command):
            continue
        commit, spent = subject(case, transition), 0.0
        for _ in range(_MOST_REPEATS):
            result = trial(case, transition, commit)
            if not transition.holds_in(result):
                flipped = some(sorted(transition.tests - result.passing)) or "the command"
                summary = (
                    f"flaky, so it proves nothing: {flipped} passed, and then did not on the same commit"
                )
                # The same tree must not pass by being tried until it is lucky.
                case.bench.remember(
                    commit, transition.command, Result(exit=1, output=result.output, trouble=summary)
                )
                yield finding("flaky", result, transition.criterion, summary)._with(outcome="fail")
                return
            spent += result.seconds
            if spent > _REPEAT_SECONDS:
                break
