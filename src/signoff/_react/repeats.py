"""Telling an agent that goes round in circles from one that tries again after a change."""

import json
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from signoff._core.trace import TraceStep

_TIMINGS = re.compile(r"0x[0-9a-f]+|\d+(\.\d+)?\s?(ms|s|seconds)\b|\d\d:\d\d:\d\d(\.\d+)?")
_REMEMBERED = 50
_ALIKE = 0.75
_TELLING_RESULT = 80
_LONGEST_COMPARED = 500
_MISSES_IN_A_ROW = 6
_STEM = 5


class _Print(NamedTuple):
    tool: str | None
    arguments: str
    result: str
    failed: bool


def _print_of(step: TraceStep) -> _Print:
    values = [v if isinstance(v, str) else json.dumps(v) for _, v in sorted(step.arguments.items())]
    result = _TIMINGS.sub("", step.result or "")
    for value in filter(str.strip, values if step.failed else ()):
        # A miss repeats what was asked for.
        if len(value) <= _LONGEST_COMPARED:
            result = re.sub(rf"(?<!\w) ?{re.escape(value.strip())} *(?!\w)", "", result)
    return _Print(step.tool, " ".join(" ".join(values).lower().split()), result, step.failed)


def _alike(one: _Print, other: _Print) -> bool:
    """They have the same result, the same numbers, and mostly the same letters."""
    if (one.tool, one.result) != (other.tool, other.result):
        return False
    a, b = one.arguments, other.arguments
    # A silent success is what calls that do different things have in common.
    telling = one.failed or len(one.result) > _TELLING_RESULT
    if a == b or not telling or max(len(a), len(b)) > _LONGEST_COMPARED:
        return a == b
    if re.findall(r"\d+", a) != re.findall(r"\d+", b):
        return False
    return _stems(a) == _stems(b) or SequenceMatcher(None, a, b).ratio() >= _ALIKE


def _stems(text: str) -> set[str]:
    return {word[:_STEM].removesuffix("s") or word for word in re.findall(r"[^\W\d_]+", text)}


def _same(one: _Print, other: _Print) -> bool:
    """Words may be added or moved. With one put in another's place, the call is about something else."""
    if not _alike(one, other):
        return False
    a, b = _stems(one.arguments), _stems(other.arguments)
    return a <= b or b <= a


class Repeats:
    def __init__(self, earlier: Iterable[TraceStep] = ()) -> None:
        self._seen: list[_Print] = []
        self._since_news: list[_Print] = []
        self._misses = 0
        self._warned_in: int | None = None
        for step in earlier:
            self.judge(step)

    def judge(self, step: TraceStep) -> Literal["fine", "warn", "stuck"]:
        """A repeat was taken before with nothing new since, or is one of many alike that all miss."""
        this = _print_of(step)
        misses_again = this.failed and self._seen and _alike(this, self._seen[-1])
        self._misses = self._misses + 1 if misses_again else 1
        fishing = self._misses >= _MISSES_IN_A_ROW
        if not fishing and not any(_same(this, other) for other in self._seen):
            self._since_news, self._warned_in = [], None
        repeated = fishing or any(_same(this, other) for other in self._since_news)
        self._seen = [*self._seen[-_REMEMBERED:], this]
        self._since_news.append(this)
        if not repeated:
            return "fine"
        # The calls of one reply were all made before the model could read a warning about any of them.
        self._warned_in = self._warned_in or step.number
        return "stuck" if self._warned_in < step.number else "warn"
