"""The request that a session sends to the desktop call's process (call_process.py), and its report."""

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
    """Whether the agent and the applications run in turns (see turns.py)."""
    owner: int
    """The id of the signoff process that made the call."""


class DesktopReport(Frozen):
    log: str = ""
    """The SHA-256 of the log as the call's process wrote it."""
    problem: str = ""
    foreign: tuple[str, ...] = ()
    """The paths that changed in the agent's turn, and so not through the applications."""


def report_file(call: Path) -> Path:
    """The report's path. The file is missing if the call's process was killed before it finished."""
    return call / FOLDER / "report.json"
