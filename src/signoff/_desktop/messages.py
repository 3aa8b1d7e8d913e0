"""What a session tells the keeper of a desktop, and what the keeper reports."""

from pathlib import Path

from signoff._core.desktop import FOLDER
from signoff._core.model import Frozen
from signoff._desktop.launch import DesktopLaunch

REQUEST_VARIABLE = "SIGNOFF_DESKTOP_PLAN"


class DesktopRequest(Frozen):
    setting: DesktopLaunch
    agent: tuple[str, ...]
    socket: Path
    call: Path
    """The call's folder."""
    secrets: str
    take_turns: bool
    owner: int
    """The process of signoff that made the call."""


class DesktopReport(Frozen):
    log: str = ""
    """The SHA-256 of the log as the keeper wrote it."""
    problem: str = ""
    foreign: tuple[str, ...] = ()


def report_file(call: Path) -> Path:
    """Missing if the keeper was cut off."""
    return call / FOLDER / "report.json"
