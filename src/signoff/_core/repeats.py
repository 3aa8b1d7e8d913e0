"""Detects an agent that is stuck repeating itself, as opposed to one that retries after a change."""

import json
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from signoff._core.trace import TraceStep

_TIMINGS = re.compile(r"0x[0-9a-f]+|\d+(\.\d+)?\s?(ms|s|seconds)\b|\d\d:\d\d:\d\d(\.\d+)?")
MAX_REPEATS = 8
"""How often an agent that signoff cannot warn may make the very same call with the same result."""
_HISTORY_SIZE = 50
_MIN_SIMILARITY = 0.75
_SHORT_RESULT_CHARS = 80
_MAX_COMPARED_CHARS = 500
_MAX_SIMILAR_FAILURES = 6
_STEM_LENGTH = 5


class _Fingerprint(NamedTuple):
    tool: str | None
    arguments: str
    result: str
    failed: bool
    exact: int
    """A hash of the arguments and the result as they were, timings included."""


def _fingerprint(step: TraceStep) -> _Fingerprint:
    values = [v if isinstance(v, str) else json.dumps(v) for _, v in sorted(step.arguments.items())]
    result = _TIMINGS.sub("", step.result or "")
    for value in filter(str.strip, values if step.failed else ()):
        # An error message often echoes the arguments, so remove them from it.
        if len(value) <= _MAX_COMPARED_CHARS:
            result = re.sub(rf"(?<!\w) ?{re.escape(value.strip())} *(?!\w)", "", result)
    arguments = " ".join(" ".join(values).lower().split())
    return _Fingerprint(step.tool, arguments, result, step.failed, hash((*values, step.result)))


def _similar(one: _Fingerprint, other: _Fingerprint) -> bool:
    """Whether two calls have the same tool and result, and similar arguments with the same numbers."""
    if (one.tool, one.result) != (other.tool, other.result):
        return False
    a, b = one.arguments, other.arguments
    # Different calls often succeed with the same short output, so that result proves nothing.
    is_informative = one.failed or len(one.result) > _SHORT_RESULT_CHARS
    if a == b or not is_informative or max(len(a), len(b)) > _MAX_COMPARED_CHARS:
        return a == b
    if re.findall(r"\d+", a) != re.findall(r"\d+", b):
        return False
    return _stems(a) == _stems(b) or SequenceMatcher(None, a, b).ratio() >= _MIN_SIMILARITY


def _stems(text: str) -> set[str]:
    return {word[:_STEM_LENGTH].removesuffix("s") or word for word in re.findall(r"[^\W\d_]+", text)}


def _same(one: _Fingerprint, other: _Fingerprint) -> bool:
    """Whether two calls are similar and only add or move words. Replacing a word makes a different call."""
    if not _similar(one, other):
        return False
    a, b = _stems(one.arguments), _stems(other.arguments)
    return a <= b or b <= a


class RepeatDetector:
    def __init__(self, earlier: Iterable[TraceStep] = (), *, can_warn: bool = True) -> None:
        """`can_warn` is False for an agent CLI. Only exact repeats count then."""
        self._can_warn = can_warn
        self._seen: list[_Fingerprint] = []
        self._since_last_new_call: list[_Fingerprint] = []
        self._similar_failures = 0
        self._warned_at_step: int | None = None
        for step in earlier:
            self.judge(step)

    def judge(self, step: TraceStep) -> Literal["fine", "warn", "stuck"]:
        """Record the step, and return "warn" for a repeat, or "stuck" for a repeat after a warning.

        A step is a repeat if the same call was made before with no new call since, or if it continues a
        long series of similar calls that all failed.
        """
        current = _fingerprint(step)
        if not self._can_warn:
            self._record(current, is_new=current not in self._seen)
            return "stuck" if self._since_last_new_call.count(current) >= MAX_REPEATS else "fine"
        fails_again = current.failed and self._seen and _similar(current, self._seen[-1])
        self._similar_failures = self._similar_failures + 1 if fails_again else 1
        keeps_failing = self._similar_failures >= _MAX_SIMILAR_FAILURES
        is_new = not keeps_failing and not any(_same(current, other) for other in self._seen)
        repeated = keeps_failing or any(_same(current, other) for other in self._since_last_new_call)
        self._record(current, is_new=is_new)
        if not repeated:
            return "fine"
        # The calls of one reply were all made before the model could read a warning about any of them.
        self._warned_at_step = self._warned_at_step or step.number
        return "stuck" if self._warned_at_step < step.number else "warn"

    def _record(self, call: _Fingerprint, *, is_new: bool) -> None:
        if is_new:
            self._since_last_new_call, self._warned_at_step = [], None
        self._seen = [*self._seen[-_HISTORY_SIZE:], call]
        self._since_last_new_call = [*self._since_last_new_call[-_HISTORY_SIZE:], call]
