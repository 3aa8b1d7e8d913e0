"""What signoff records of the work on a desktop."""

import contextlib
from typing import Any, Literal

from pydantic import Field, ValidationError

from signoff._core.contract import Contract
from signoff._core.model import Frozen

FOLDER, LOG = "desktop", "actions.jsonl"
"""The subfolder of a call's folder that holds the action log and screenshots, and the log's file name."""
APP_DID_NOT_START = "an application did not start"


class Desktop(Frozen):
    """The applications that a call gets, and whether only they may change a file."""

    apps: tuple[str, ...]
    only: bool = False


def desktop_of(contract: Contract | None) -> Desktop | None:
    return (
        Desktop(apps=contract.desktop, only=contract.desktop_only) if contract and contract.desktop else None
    )


class DesktopAction(Frozen):
    """One line of an action log."""

    version: Literal[1] = 1
    number: int
    seconds: float
    """The time since the desktop started."""
    tool: str
    """The name of a desktop tool, or "start" or "end" for a screenshot that signoff took itself."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    result: str = ""
    failed: bool = False
    repeats: int = 0
    """How many times this action has left the screen unchanged. 0 until the third time."""
    screen: str | None = Field(default=None, pattern=r"^[0-9a-f]{32}\.png$")
    """The screenshot after the action: a PNG file next to the log, named by the start of its SHA-256."""


def actions_in(log: bytes) -> list[DesktopAction]:
    """Parse an action log, skipping invalid lines: a killed process may leave the last line incomplete."""
    actions = []
    for row in log.splitlines():
        with contextlib.suppress(ValidationError):
            actions.append(DesktopAction.model_validate_json(row))
    return actions


class DesktopUse(Frozen):
    """A summary of how one call used its desktop."""

    log: str
    """The SHA-256 of its action log."""
    actions: int
    problem: str = ""
    """Describes a stall, or an application that did not start. Empty if there was neither."""
    foreign: tuple[str, ...] = ()
    """Files that the agent changed directly but must not: the action log, or any in a desktop-only task."""


class DesktopProof(Frozen):
    """In a receipt: the applications, whether only they could change files, and each action log's SHA-256."""

    apps: tuple[str, ...]
    only: bool = False
    logs: tuple[str, ...] = ()
