"""Telling an agent that goes round in circles from one that tries again after a change."""

import json
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from signoff._core.trace import Step

_TIMINGS = re.compile(r"0x[0-9a-f]+|\d+(\.\d+)?\s?(ms|s|seconds)\b|\d\d:\d\d:\d\d(\.\d+)?")
_REMEMBERED = 50
_ALIKE = 0.75
_TELLING_RESULT = 80
_LONGEST_COMPARED = 500


class _Print(NamedTuple):
    tool: str | None
    arguments: str
    result: str
    telling: bool
    """The result says enough for two calls that are only alike to count as one. A silent success does not."""


def _print_of(step: Step) -> _Print:
    values = [v if isinstance(v, str) else json.dumps(v) for _, v in sorted(step.arguments.items())]
    result = _TIMINGS.sub("", step.result or "")
    for value in filter(str.strip, values if step.failed else ()):
        # A miss repeats what was asked for.
        result = re.sub(rf"(?<!\w)\s*{re.escape(value.strip())}\s*(?!\w)", "", result)
    arguments = " ".join(" ".join(values).lower().split())
    return _Print(step.tool, arguments, result, step.failed or len(result) > _TELLING_RESULT)


def _same(one: _Print, other: _Print) -> bool:
    if (one.tool, one.result) != (other.tool, other.result):
        return False
    a, b = one.arguments, other.arguments
    if a == b or not one.telling or max(len(a), len(b)) > _LONGEST_COMPARED:
        return a == b
    return re.findall(r"\d+", a) == re.findall(r"\d+", b) and SequenceMatcher(None, a, b).ratio() >= _ALIKE


class Repeats:
    def __init__(self, earlier: Iterable[Step] = ()) -> None:
        self._seen: list[_Print] = []
        self._since_news: list[_Print] = []
        self._warned = False
        for step in earlier:
            self.judge(step)

    def judge(self, step: Step) -> Literal["fine", "warn", "stuck"]:
        """A step is a repeat if it was taken before, and nothing new has happened since."""
        this = _print_of(step)
        if not any(_same(this, other) for other in self._seen):
            self._since_news, self._warned = [], False
        repeated = any(_same(this, other) for other in self._since_news)
        self._seen = [*self._seen[-_REMEMBERED:], this]
        self._since_news.append(this)
        if not repeated:
            return "fine"
        warned, self._warned = self._warned, True
        return "stuck" if warned else "warn"
