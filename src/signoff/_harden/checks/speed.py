"""The `speed` check: times the same command before and after the fix, in alternating order."""

from collections.abc import Iterator
from statistics import median

from signoff._checks.context import Check, CheckContext, finding
from signoff._core.contract import criteria_with_commands
from signoff._core.records import Finding

PAIRS = 5
"""By chance alone, five runs all beat five others once in 252 times."""


def faster_by(factor: float) -> Check:
    def check(context: CheckContext) -> Iterator[Finding]:
        for criterion, command in criteria_with_commands(context.contract):
            commits = (
                context.runner.store.with_files(context.base, criterion.files),
                context.change.with_base_tests(),
            )
            before, after = seconds = list[float](), list[float]()
            for pair in range(PAIRS):
                for side in (1, 0) if pair % 2 else (0, 1):
                    result = context.runner.run_uncached(commits[side], command)
                    if not result.passed:
                        yield finding("speed", result, criterion, f"a timed run failed: {result.summary}")
                        return
                    seconds[side].append(result.seconds)
            speedup, apart = median(before) / median(after), max(after) < min(before)
            summary = (
                f"{median(before):.2f} s before and {median(after):.2f} s after, medians of {PAIRS} runs"
            )
            if not apart:
                summary += "; the times overlap, so it may be noise"
            elif speedup < factor:
                summary += f"; harden.min_speedup asks for {factor:g} times as fast"
            yield Finding(
                check="speed", outcome="pass" if apart and speedup >= factor else "fail", summary=summary
            )

    return check
