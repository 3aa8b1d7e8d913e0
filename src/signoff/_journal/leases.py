"""Leases on tasks that an outside executor has claimed. A lease gives only the right to submit work."""

import secrets
import time
from typing import Any, Literal

from signoff._core.model import Frozen
from signoff._core.records import Task
from signoff._core.text import one_line
from signoff._journal.board import Board
from signoff._journal.database import Database, record

_LIVE = "state IN ('held', 'submitted')"
_CLONE_SETUP_SECONDS = 300
"""A new lease lasts at least this long, to leave time for making its clone."""


class Lease(Frozen):
    id: str
    task: str
    holder: str
    base: str
    seconds: float
    expires: float
    state: Literal["held", "submitted", "expired", "ended"]
    """A submitted lease does not expire: it waits until the submission has been checked."""
    submissions: int
    claim: str
    attempt: int | None
    """The id of the attempt that was made from the last submission."""


class Leases:
    def __init__(self, db: Database, board: Board) -> None:
        self._db, self._board = db, board

    def _select(self, where: str, *values: Any) -> list[Lease]:
        rows = self._db.rows(f"SELECT * FROM leases WHERE {where} ORDER BY rowid", *values)
        return [record(Lease, row) for row in rows]

    def named(self, id: str) -> list[Lease]:
        """Return the lease with this id or, given a task's id, all the leases that the task has had."""
        return self._select("id = ?1 OR task = ?1", id)

    def get(self, id: str) -> Lease:
        return self._select("id = ?", id)[0]

    def live(self) -> list[Lease]:
        return self._select(_LIVE)

    def submitted(self, task: str) -> Lease | None:
        return next(iter(self._select("task = ? AND state = 'submitted'", task)), None)

    def grant(self, task: Task, *, holder: str, base: str, seconds: float) -> Lease:
        id = f"lease-{secrets.token_hex(6)}"
        with self._db.transaction():
            self._db.insert(
                "leases", id=id, task=task.id, holder=holder, base=base, seconds=seconds, expires=0
            )
            self._db.log("lease", f"claimed by {holder}", task.id, lease=id)
            return self.renew(self.get(id), at_least=_CLONE_SETUP_SECONDS)

    def renew(self, lease: Lease, *, at_least: float = 0) -> Lease:
        """Set the lease to "held" and restart its timer."""
        with self._db.transaction():
            self._db.update(
                "leases", lease.id, state="held", expires=time.time() + max(lease.seconds, at_least)
            )
            self._mark_task_claimed(lease)
            return self.get(lease.id)

    def _mark_task_claimed(self, lease: Lease) -> None:
        reason = f"claimed by {lease.holder}"
        self._db.update("tasks", lease.task, status="in_progress", reason=reason, advice=None, lease=0)

    def submit(self, lease: Lease, claim: str) -> None:
        self._db.update(
            "leases",
            lease.id,
            state="submitted",
            claim=claim,
            attempt=None,
            submissions=lease.submissions + 1,
        )
        self._db.log("lease", f"submitted by {lease.holder}: {one_line(claim)}", lease.task, lease=lease.id)

    def set_attempt(self, lease: Lease, attempt: int) -> None:
        """Record the attempt that was made from the lease's last submission."""
        self._db.update("leases", lease.id, attempt=attempt)

    def end(self, lease: Lease, why: str = "", *, expired: bool = False) -> None:
        with self._db.transaction():
            self._db.update("leases", lease.id, state="expired" if expired else "ended")
            if self._board.get(lease.task).status == "in_progress":
                self._board.move(lease.task, "todo", why)
            if why:
                self._db.log("lease", why, lease.task, lease=lease.id)

    def sweep(self) -> None:
        """End the leases that have expired, or whose task is no longer to do or in progress."""
        if not self.live():
            return
        with self._db.transaction():
            for lease in self.live():
                status = self._board.get(lease.task).status
                if status not in ("todo", "in_progress"):
                    self.end(lease)
                elif lease.state == "held" and lease.expires <= time.time():
                    self.end(lease, f"the lease of {lease.holder} ran out", expired=True)
                elif lease.state == "held" and status == "todo":
                    self._mark_task_claimed(lease)
