"""Why an agent call gave no answer."""

from typing import Literal

from signoff._core.model import Frozen

FaultKind = Literal["limit", "transient", "refused", "lost", "timeout", "loop", "failed"]
"""A usage limit; a provider's passing error; a login or key that was rejected; a process or worker that
vanished; a call that took too long; an agent that repeated itself; any other crash.
"""


class Fault(Frozen):
    """Why a call gave no answer."""

    kind: FaultKind
    message: str
    retry_at: float | None = None
    """When the provider says to try again, in seconds since the epoch."""


COUNTED_FAULTS = ("timeout", "loop", "failed")
"""The faults that are the agent's own, and count against its task."""


def fault_for_status(status: int | None) -> FaultKind:
    """Classify an HTTP status from a model's provider. A status of None means a dropped connection."""
    if status == 429:
        return "limit"
    if status in (401, 402, 403, 404):
        return "refused"
    return "transient" if status is None or status == 408 or status >= 500 else "failed"
