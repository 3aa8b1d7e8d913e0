"""Tasks as they travel in files: imported, exported or planned."""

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
    """In a plan: for a criterion's id, the requirements and gaps that it answers."""


class TaskFile(Frozen):
    """What one file holds."""

    format: str
    name: str = ""
    """Tells apart lists that take turns under one file name."""
    entries: tuple[TaskEntry, ...] = ()
    docs: dict[TreePath, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """Whatever was changed or left out on the way."""
    commands: tuple[str, ...] = ()
    """Commands that the file names outside any criterion."""


def imported_status(status: TaskStatus) -> ImportedStatus:
    """The status that a file can give a task. A file's word never finishes one."""
    if status in ("done", "already_done", "unverified"):
        return "unverified"
    return "blocked" if status == "blocked" else "dropped" if status == "dropped" else "todo"
