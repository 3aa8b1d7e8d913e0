"""The models of tasks in an imported file, an exported file or a plan."""

from typing import Annotated, Literal

from pydantic import Field

from signoff._core.contract import Contract, Lane, TaskId, TreePath
from signoff._core.model import Frozen
from signoff._core.records import TaskStatus

Phase = Annotated[int, Field(ge=1, le=1000)]
ImportedStatus = Literal["todo", "blocked", "unverified", "dropped"]


class TaskEntry(Frozen):
    id: TaskId
    contract: Contract
    status: TaskStatus = "todo"
    reason: str = ""
    after: tuple[str, ...] = ()
    phase: Phase = 1
    lane: Lane = "auto"
    covers: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Only in a plan: maps a criterion's id to the ids of the requirements and gaps that it covers."""


class TaskFile(Frozen):
    """The contents of one task file."""

    format: str
    name: str = ""
    """Distinguishes different lists that are saved under the same file name over time."""
    entries: tuple[TaskEntry, ...] = ()
    docs: dict[TreePath, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was changed or left out when the file was read."""
    commands: tuple[str, ...] = ()
    """Commands that the file names outside any criterion."""


def imported_status(status: TaskStatus) -> ImportedStatus:
    """The status that an imported task gets. A task that the file calls finished is only "unverified"."""
    if status in ("done", "already_done", "unverified"):
        return "unverified"
    return "blocked" if status == "blocked" else "dropped" if status == "dropped" else "todo"
