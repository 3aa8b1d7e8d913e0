"""The agent's SQLite storage: each run's steps, and the notes that the agent keeps for later runs."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from signoff._core.errors import Stop, UsageError
from signoff._core.model import Frozen
from signoff._core.trace import Trace, TraceStep, usage_of
from signoff._host import locks
from signoff._journal.database import Sqlite

_INITIAL_SCHEMA = """
CREATE TABLE agent_runs (
    id INTEGER PRIMARY KEY, goal TEXT NOT NULL, options TEXT NOT NULL, stop TEXT,
    reason TEXT NOT NULL DEFAULT ''
);
CREATE TABLE agent_steps (
    run INTEGER NOT NULL REFERENCES agent_runs, position INTEGER NOT NULL, entry TEXT NOT NULL,
    PRIMARY KEY (run, position)
);
CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL UNIQUE);
"""
RUN_ID_PREFIX = "agent-"

State = Literal["plan", "answer", "proposed", "waiting", "approved", "rejected", "started", "ended"]


class StoredStep(Frozen):
    """A step, with the state that the loop needs to resume it."""

    step: TraceStep
    state: State
    position: int = 0
    call_id: str = ""
    reply: str = ""
    """The model's reply, in the form in which it is sent back. Set only on the reply's first entry."""
    objection: str = ""
    """Why the call cannot be made: it is malformed, or the user refused it."""
    warning: str = ""
    ran: bool = False
    images: tuple[tuple[str, str], ...] = ()
    """The images in the result, each as a media type and base64 data."""


class Memory(Sqlite):
    def __init__(self, path: Path | None) -> None:
        super().__init__(path, (_INITIAL_SCHEMA,), "the agent's memory")
        self._path, self.is_persistent = path, path is not None

    def notes(self) -> dict[int, str]:
        return dict(map(tuple, self.rows("SELECT id, text FROM notes ORDER BY id")))

    def forget(self, note: int) -> bool:
        return note in self.notes() and bool(self.run("DELETE FROM notes WHERE id = ?", note))

    def runs(self) -> list["StoredRun"]:
        return [StoredRun(self, row["id"]) for row in self.rows("SELECT id FROM agent_runs ORDER BY id")]

    def begin(self, goal: str, options: str) -> int:
        """Return the number of a new run, or of a waiting or interrupted one with this goal and options."""
        with self.transaction():
            sql = """SELECT max(id) FROM agent_runs WHERE goal = ? AND options = ?
                     AND coalesce(stop, 'stopped') IN ('waiting', 'stopped')"""
            return self.value(sql, goal, options) or self.insert("agent_runs", goal=goal, options=options)

    def _number_of(self, id: str) -> int:
        number: int | None = self.value("SELECT id FROM agent_runs WHERE ? || id = ?", RUN_ID_PREFIX, id)
        if number is None:
            raise UsageError(f"there is no agent run {id!r}; runs are named like {RUN_ID_PREFIX}1")
        return number

    def stored(self, id: str) -> "StoredRun":
        return StoredRun(self, self._number_of(id))

    @contextmanager
    def locked_run(self, id: str) -> Iterator["StoredRun"]:
        """Open the run under a lock, so that only one process works on it at a time."""
        number = self._number_of(id)
        if self._path is None:
            yield StoredRun(self, number)
            return
        folder = self._path.with_name(f"{self._path.name}-locks")
        folder.mkdir(exist_ok=True)
        descriptor = locks.acquire(folder / str(number))
        if descriptor is None:
            raise UsageError(f"{id} is at work in another process")
        try:
            yield StoredRun(self, number)
        finally:
            os.close(descriptor)


class StoredRun:
    def __init__(self, memory: Memory, number: int) -> None:
        self.memory, self._number = memory, number
        self.goal: str = self._row()["goal"]
        self.options: str = self._row()["options"]
        rows = memory.rows("SELECT entry FROM agent_steps WHERE run = ? ORDER BY position", number)
        self.entries = [StoredStep.model_validate_json(row["entry"]) for row in rows]

    def _row(self) -> sqlite3.Row:
        return self.memory.rows("SELECT * FROM agent_runs WHERE id = ?", self._number)[0]

    @property
    def replies(self) -> int:
        return self.entries[-1].step.number if self.entries else 0

    def open_entries(self) -> list[StoredStep]:
        return [entry for entry in self.entries if entry.state not in ("plan", "answer", "ended")]

    def waiting(self) -> StoredStep | None:
        return next((entry for entry in self.entries if entry.state == "waiting"), None)

    def already_ran(self, step: TraceStep) -> int | None:
        """Return the number of the step that already started this exact call, if any."""
        ran = (entry.step for entry in self.entries if entry.ran)
        return next((s.number for s in ran if (s.tool, s.arguments) == (step.tool, step.arguments)), None)

    def add(self, entries: Sequence[StoredStep]) -> None:
        with self.memory.transaction():
            for entry in entries:
                self.entries.append(entry._with(position=len(self.entries)))
                self.update(self.entries[-1])

    def update(self, entry: StoredStep, **changes: Any) -> None:
        entry = self.entries[entry.position] = self.entries[entry.position]._with(**changes)
        sql = "INSERT OR REPLACE INTO agent_steps VALUES (?, ?, ?)"
        self.memory.run(sql, self._number, entry.position, entry.model_dump_json(exclude_defaults=True))

    def set_stop(self, stop: Stop | None, reason: str = "") -> None:
        self.memory.update("agent_runs", self._number, stop=stop, reason=reason)

    def discard(self) -> None:
        self.memory.run("DELETE FROM agent_runs WHERE id = ?", self._number)

    def trace(self) -> Trace:
        steps, row, waiting = [entry.step for entry in self.entries], self._row(), self.waiting()
        return Trace(
            id=f"{RUN_ID_PREFIX}{self._number}",
            goal=self.goal,
            stop=row["stop"],
            reason=row["reason"],
            answer=steps[-1].thought if row["stop"] == "done" else "",
            steps=self.replies,
            trace=tuple(steps),
            pending=waiting.step if waiting else None,
            **usage_of(steps).model_dump(),
        )
