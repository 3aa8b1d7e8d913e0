"""Repeats the tests that prove the task. A test that passes and fails on one commit proves nothing."""

from collections.abc import Iterator

from signoff._checks.context import CheckContext, RedGreenRun, finding
from signoff._core.commands import only_inspects_files
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import summarize_list

_MAX_REPEATS = 4
_REPEAT_SECONDS = 0.5


def check(context: CheckContext) -> Iterator[Finding]:
    for red_green in context.red_green_runs:
        if only_inspects_files(red_green.command) or not (result := _first_failure(context, red_green)):
            continue
        commit = context.green_commit(red_green)
        if red_green.files and not red_green.passes_in(context.run_uncached(red_green, commit)):
            # They failed twice without the other tests. They may depend on those, so run all from here on.
            red_green.narrow = False
            if not (result := _first_failure(context, red_green)):
                continue
        flipped = summarize_list(sorted(result.not_passing(red_green.tests))) or "the command"
        summary = f"the proof is flaky: {flipped} passed, and then did not on the same commit"
        context.runner.mark_flaky(
            commit, red_green.command, Result(exit=1, output=result.output, error=summary)
        )
        yield finding("flaky", result, red_green.criterion, summary)._with(outcome="fail")
        return


def _first_failure(context: CheckContext, red_green: RedGreenRun) -> Result | None:
    """Repeat the tests and return the first failing result, if any.

    They run at least once, and up to four times while the total stays under half a second.
    """
    spent = 0.0
    for _ in range(_MAX_REPEATS):
        result = context.run_uncached(red_green, context.green_commit(red_green))
        if not red_green.passes_in(result):
            return result
        spent += result.seconds
        if spent > _REPEAT_SECONDS:
            break
    return None
