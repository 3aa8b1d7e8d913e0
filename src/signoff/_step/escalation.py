"""Detects stalls and escalates them: a new brief, the next agent, the supervisor, then blocking the task."""

import re
from collections.abc import Sequence
from typing import Literal

from signoff._core.records import Attempt, Finding, RetryState
from signoff._core.text import digest, plural

Move = Literal["retry", "new brief", "next agent", "supervisor", "park"]
MOVE_IN_WORDS: dict[Move, str] = {
    "retry": "another attempt",
    "new brief": "a new brief",
    "next agent": "the next agent",
    "supervisor": "the supervisor",
    "park": "the task is blocked",
}

MAX_CONSULTS = 2
"""How often a task may go to the supervisor before it is blocked ("park")."""

_VOLATILE = re.compile(r"0x[0-9a-f]+|\d+(\.\d+)?\s?(ms|s|seconds)\b|\d+\.\d{3,}|\S*/tmp\S*")


def signature(findings: Sequence[Finding]) -> str:
    """A hash of how an attempt failed, ignoring timings, memory addresses and temporary paths."""
    failed = (f"{f.check} {f.criterion} {f.summary} {f.output}" for f in findings if f.outcome != "pass")
    return digest(_VOLATILE.sub("", "\n".join(failed)))


def find_stall(failures: Sequence[Attempt], limit: int) -> str | None:
    """Why one agent's failed attempts, given oldest first, are a stall. None if they are not."""
    last = failures[-1]
    if len(failures) >= 2 and last.patch and last.patch == failures[-2].patch:
        return "the same diff again"
    if len(failures) >= 2 and last.signature == failures[-2].signature:
        return "the same failure again"
    if len(failures) >= 3 and last.signature == failures[-3].signature:
        return "two failures in turn"
    return f"no progress in {plural(len(failures), 'attempt')}" if len(failures) >= limit else None


def next_move(retry_state: RetryState, *, failures: int, stalled: bool, limit: int, agents: int) -> Move:
    if failures < limit:
        return "new brief" if stalled else "retry"
    return "next agent" if retry_state.agent_index + 1 < agents else last_resort(retry_state)


def last_resort(retry_state: RetryState) -> Move:
    return "supervisor" if retry_state.consults < MAX_CONSULTS else "park"
