"""The interfaces through which a run uses workers on other machines."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from signoff._agents.assignments import NamedAgent
from signoff._core.model import Frozen
from signoff._host.measurer import Sample
from signoff._journal.calls import Call, Reply

if TYPE_CHECKING:
    from signoff._agents.caller import CallRequest


class Measurement(Frozen):
    """One command to run on each commit in turn, on the same machine and device and with the same seed."""

    commits: tuple[str, ...]
    seed: int
    command: str
    metric: str
    seconds: float
    data: tuple[str, ...]


class RemoteJob(Protocol):
    @property
    def began(self) -> bool: ...

    def wait(self, on_poll: Callable[[], None]) -> object: ...

    def ask_to_stop(self) -> None: ...

    def stop(self) -> object: ...

    def discard(self) -> None:
        """Forget the job once its outcome is in the journal. Any later result for it is ignored."""


class RemoteSession(Protocol):
    @property
    def job(self) -> RemoteJob: ...

    def follow(self) -> str: ...

    def collect_reply(self) -> Reply: ...


class Workers(Protocol):
    def start(
        self, call: Call, request: "CallRequest", agent: NamedAgent, prompt: str, commit: str | None
    ) -> RemoteSession: ...

    def session(self, call: Call) -> RemoteSession:
        """Return the session of a call that this run or an earlier one started."""

    def measure(
        self, key: str, what: str, measurement: Measurement, labels: tuple[str, ...]
    ) -> tuple[list[Sample], str]:
        """Return the samples, up to the first that has no value, and where they were taken."""
