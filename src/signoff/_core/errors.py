"""The ways in which signoff ends early. Each carries a message meant for a person."""

from typing import Literal

Stop = Literal["done", "error", "limit", "waiting", "stuck", "stopped"]

EXIT_CODES: dict[Stop, int] = {"done": 0, "error": 1, "limit": 3, "waiting": 4, "stuck": 5, "stopped": 130}


class SignoffError(Exception):
    """Something that signoff cannot get around."""


class UsageError(SignoffError):
    """Wrong usage or bad input. Nothing was changed."""


class Halt(Exception):
    """Ends a run from any depth, with the stop that it is to report."""

    def __init__(self, stop: Stop, reason: str) -> None:
        super().__init__(reason)
        self.stop: Stop = stop
        self.reason = reason


class TaskChanged(Exception):
    """The user edited or dropped the task or goal at hand."""


class TaskOverBudget(Exception):
    """One task has used up its own budget; the others go on."""
