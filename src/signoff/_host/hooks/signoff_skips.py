"""Records which of the project's files asks for a test to be skipped."""

from __future__ import annotations

import os
import sys
from typing import Any

CLONE = os.environ.get("SIGNOFF_CLONE", "") + os.sep
NOTES = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "reports", "skips")


def watch(exception: Any) -> None:
    """Patch an exception class to record the project file in which each instance is created."""
    initialise = exception.__init__

    def note_and_initialise(*args: Any, **kwargs: Any) -> None:
        frame: Any = sys._getframe()
        while frame and not _is_project_file(frame.f_code.co_filename):
            frame = frame.f_back
        if frame:
            with open(NOTES, "ab") as notes:
                notes.write(os.fsencode(os.path.abspath(frame.f_code.co_filename)) + b"\n")
        initialise(*args, **kwargs)

    exception.__init__ = note_and_initialise


def _is_project_file(path: str) -> bool:
    return (
        not path.startswith("<") and "site-packages" not in path and os.path.abspath(path).startswith(CLONE)
    )
