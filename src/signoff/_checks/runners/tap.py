"""TAP, from any command that prints it."""

import re

from signoff._checks.runners.runner import IncompleteReport, TestRun
from signoff._core.results import Test

_PLAN = re.compile(r"^1\.\.(\d+)\b", re.M)
_POINT = re.compile(
    r"^( *)(not )?ok\b(?: (\d+))?(?: -)? ?(.*?)(?: *# *((?i:skip|todo))\b.*| # time=.*)?$", re.M
)


def read(run: TestRun) -> list[Test] | None:
    plans, points = _PLAN.findall(run.output), _POINT.findall(run.output)
    if not plans and not re.search(r"^(TAP version \d+$|(not )?ok 1\b)", run.output, re.M):
        return None
    if not plans or sum(map(int, plans)) != sum(not indent for indent, *_ in points):
        raise IncompleteReport
    return [
        Test("", name or f"test {number}", "skipped" if directive else "failed" if failed else "passed")
        for _, failed, number, name, directive in points
    ]
