"""What `doctor` finds."""

from typing import Literal

from signoff._core.model import Frozen


class Diagnosis(Frozen):
    """One line of `doctor`."""

    subject: str
    state: Literal["ok", "warning", "problem"]
    detail: str
