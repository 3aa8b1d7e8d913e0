"""What signoff records of the work on a desktop."""

import contextlib
from typing import Any, Literal

from pydantic import Field, ValidationError

from signoff._core.contract import Contract
from signoff._core.model import Frozen

FOLDER, LOG = "desktop", "actions.jsonl"
"""The action log and its screenshots are in this folder of a call's."""
APP_ENDED = "an application did not start"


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
    """Since the desktop started."""
    tool: str
    """A desktop tool, or "start" or "end" for signoff's own look at the screen."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    result: str = ""
    failed: bool = False
    repeats: int = 0
    """From the third on, how many times it has left the screen as it was."""
    screen: str | None = Field(default=None, pattern=r"^[0-9a-f]{32}\.png$")
    """The screenshot after it: a PNG file beside the log, named by the start of its SHA-256."""


def actions_in(log: bytes) -> list[DesktopAction]:
    """A kill may have cut the last line short."""
    actions = []
    for row in log.splitlines():
        with contextlib.suppress(ValidationError):
            actions.append(DesktopAction.model_validate_json(row))
    return actions


class DesktopUse(Frozen):
    """What became of one call's desktop."""

    log: str
    """The SHA-256 of its action log."""
    actions: int
    problem: str = ""
    """A stall, or an application that did not start."""
    foreign: tuple[str, ...] = ()
    """Files that the agent changed itself, where only the applications may; or the action log."""


class DesktopProof(Frozen):
    """In a receipt: the applications, whether only they could change files, and each action log's SHA-256."""

    apps: tuple[str, ...]
    only: bool = False
    logs: tuple[str, ...] = ()
