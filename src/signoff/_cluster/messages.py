"""The messages that the coordinator and a worker exchange."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from signoff._agents.remote import Measurement
from signoff._backends.base import Tools
from signoff._core.cluster_config import NAME
from signoff._core.contract import Contract
from signoff._core.model import Frozen
from signoff._host.measurer import Sample
from signoff._journal.calls import Reply

Kind = Literal["calls", "measurements"]
Hash = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]

PIECE_BYTES = 500_000
"""Files are sent in pieces of this many bytes, a quarter of what Temporal allows in one message."""
MAX_RESULT_BYTES = 256 << 20
"""The largest size in bytes of a job's result, unpacked."""
MAX_FILES = 100_000
BUSY = "busy"
VERSION = version("signoff")


def queue_for(queue: str, kind: Kind, labels: Iterable[str]) -> str:
    return "+".join([f"{queue}.{kind}", *sorted(set(labels))])


def commands_in(settings: dict[str, Any]) -> Iterator[list[str]]:
    """Yields the command lines of the agents and MCP servers in the settings."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from commands_in(value)
        elif key == "command":
            yield value


class Source(Frozen):
    """Which repository a job belongs to, and the last commit of its shared history."""

    project: Hash
    board: Hash
    object_format: Literal["sha1", "sha256"]
    tip: Hash | None
    shallow: str
    excludes: str


class CallJob(Frozen):
    role: str
    task: str | None
    turn: int
    agent: str
    prompt: str
    tools: Tools
    reply_schema: dict[str, Any] | None
    commit: Hash | None
    contract: Contract | None
    """The contract without its hidden criteria."""
    skills: Hash | None = None
    """A commit that holds only the project's skills."""


class JobRequest(Frozen):
    format: Literal[1] = 1
    queue: str = ""
    source: Source
    settings: dict[str, Any]
    """The part of signoff.toml that the job needs."""
    scripts: dict[str, str]
    """The text of the agent's scripts in the user's checkout, by the word that names each in a command."""
    work: CallJob | Measurement
    hardware: str | None = None
    """If set, only a worker with this hardware may do the job."""


class FileChange(Frozen):
    path: str
    """Percent-encoded, since a file's name need not be text."""
    mode: Literal["100644", "100755", "120000"] | None
    """None for a file that was removed."""


class JobResult(Frozen):
    format: Literal[1] = 1
    worker: Annotated[str, StringConstraints(pattern=f"^{NAME}$")]
    reply: Reply | None = None
    changes: tuple[FileChange, ...] = Field(default=(), max_length=MAX_FILES)
    readings: tuple[Sample, ...] = ()
    device: str | None = Field(default=None, max_length=200)
    hardware: str = Field(default="", max_length=500)
