"""What signoff records of the work on a desktop."""

from typing import Any, Literal

from pydantic import Field

from signoff._core.contract import Contract
from signoff._core.model import Frozen

FOLDER, LOG = "desktop", "actions.jsonl"
"""The action log and its screenshots are in this folder of a call's."""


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
    screen: str | None = None
    """The screenshot after it: a PNG file beside the log, named by the start of its SHA-256."""


class DesktopUse(Frozen):
    """What became of one call's desktop."""

    log: str
    """The SHA-256 of its action log."""
    actions: int
    problem: str = ""
    """A stall, or an application that did not start."""
    foreign: tuple[str, ...] = ()
    """Files that the agent changed itself, where only the applications may."""


class DesktopProof(Frozen):
    """In a receipt: the applications, whether only they could change files, and each action log's SHA-256."""

    apps: tuple[str, ...]
    only: bool = False
    logs: tuple[str, ...] = ()
