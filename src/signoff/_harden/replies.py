"""The reply models of red and the coordinator.

Parsing is lenient, so that one malformed finding does not invalidate the others.
"""

import re
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from signoff._agents.replies import RoleReply
from signoff._harden.records import Kind, Severity

_KINDS = {"test": "test", "coverage": "test", "secur": "security", "vulnerab": "security"}
_KINDS |= {"speed": "speed", "slow": "speed", "perf": "speed"}


def _kind(value: Any) -> str:
    return next((kind for word, kind in _KINDS.items() if word in str(value).lower()), "bug")


def _severity(value: Any) -> str:
    word = str(value).strip().lower().replace("critical", "high")
    return word if word in get_args(Severity) else "medium"


def _first_number(value: Any) -> int:
    found = re.search(r"-?\d{1,9}", str(value))
    return int(found[0]) if found else 0


def _text(value: Any) -> str:
    return "" if value is None else str(value).encode(errors="replace").decode()


def _reproducer(value: Any) -> Any:
    """Turn a non-empty value that is not an object into `{}`, so that the error says what is missing."""
    return value if isinstance(value, dict) else {} if value else None


Text = Annotated[str, BeforeValidator(_text)]


class ReproducerDraft(RoleReply):
    path: Text = ""
    content: Text = ""
    command: Text = ""


class RedFinding(RoleReply):
    kind: Annotated[Kind, BeforeValidator(_kind)] = "bug"
    severity: Annotated[Severity, BeforeValidator(_severity)] = "medium"
    path: Text = ""
    line: Annotated[int, BeforeValidator(_first_number)] = 0
    what: Text = ""
    impact: Text = ""
    method: Text = ""
    fix: Text = ""
    reproducer: Annotated[ReproducerDraft | None, BeforeValidator(_reproducer)] = None


class RedReply(RoleReply):
    findings: list[RedFinding] = Field(max_length=100)


class ShortenedFinding(RoleReply):
    id: str
    what: Text
    impact: Text = ""


class CoordinatorReply(RoleReply):
    findings: list[ShortenedFinding] = Field(max_length=100)
