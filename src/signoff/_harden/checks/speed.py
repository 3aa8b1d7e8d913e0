"""A speed fix is proved by timing the same command before and after, in turns."""

from collections.abc import Iterator
from statistics import median

from signoff._checks.context import Case, Check, finding
from signoff._core.contract import commanded
from signoff._core.records import Finding

PAIRS = 5
"""By chance alone, five runs all beat five others once in 252 times."""


def faster_by(factor: float) -> Check:
    def check(case: Case) -> Iterator[Finding]:
        for criterion, command in commanded(case.contract):
            commits = (case.bench.store.with_files(case.base, criterion.files), case.change.old())
            before, after = seconds = list[float](), list[float]()
            for pair in range(PAIRS):
                for side in (1, 0) if pair % 2 else (0, 1):
                    result = case.bench.trial(commits[side], command)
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
