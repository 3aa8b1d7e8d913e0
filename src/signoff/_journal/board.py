"""Tasks, their contracts and their dependencies."""

import json
import sqlite3
from collections.abc import Collection, Sequence

from signoff._core.contract import (
    MAX_CONTRACT,
    MAX_CRITERIA,
    Contract,
    Lane,
    criteria_with_commands,
    size_of,
    with_numbered_criteria,
    without_checks_made_hidden,
)
from signoff._core.errors import UsageError
from signoff._core.graph import find_cycle
from signoff._core.records import CLOSED, Adviser, Amendment, RetryState, Strength, Task, TaskStatus
from signoff._core.table import suggestion_for
from signoff._journal.database import Database, record
from signoff._journal.goals import last_read_message

_OPEN = "status IN ('todo', 'in_progress', 'waiting', 'blocked', 'unverified')"
_PART_OF = "a part of "
"""For a part of a split task, the first contract's reason is this prefix and the parent task's id."""
_AS_JSON = ", ".join(
    f"'{name}', " + ("json(after)" if name == "after" else f'"{name}"')
    for name in Task.model_fields
    if name != "obstacle"
)


def _task(row: sqlite3.Row) -> Task:
    return record(Task, row, after=json.loads(row["after"]))


def _contract_json(contract: Contract) -> str:
    """Serialize the contract for storage. Raises UsageError if it is too large."""
    if size_of(contract) > MAX_CONTRACT:
        raise UsageError(
            f"the contract has {size_of(contract):,} characters, and the limit is {MAX_CONTRACT:,}; "
            "split the task, or move the detail into a linked doc"
        )
    if len(contract.criteria) > MAX_CRITERIA:
        raise UsageError(f"a contract may have up to {MAX_CRITERIA} criteria")
    return with_numbered_criteria(contract).model_dump_json(exclude_defaults=True)


class Board:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._open_tasks: dict[str, Task] = {}

    def find(self, id: str) -> Task | None:
        return next(map(_task, self._db.rows("SELECT * FROM tasks WHERE id = ?", id)), None)

    def get(self, id: str) -> Task:
        if task := self.find(id):
            return task
        ids = [row["id"] for row in self._db.rows("SELECT id FROM tasks ORDER BY position DESC LIMIT 20")]
        raise UsageError(f"there is no task {id!r}" + (f"; {suggestion_for(id, ids)}" if ids else ""))

    def all(self) -> list[Task]:
        return list(map(Task.model_validate_json, self._as_json("TRUE")))

    def open(self) -> list[Task]:
        """A run asks for these at every step, so a row that has not changed is not read anew."""
        known, rows = self._open_tasks, self._as_json(_OPEN)
        self._open_tasks = tasks = {text: known.get(text) or Task.model_validate_json(text) for text in rows}
        return list(tasks.values())

    def first_open(self, limit: int) -> list[Task]:
        first = f"position IN (SELECT position FROM tasks WHERE {_OPEN} ORDER BY position LIMIT {limit:d})"
        return list(map(Task.model_validate_json, self._as_json(first)))

    def count_open(self) -> int:
        return int(self._db.value(f"SELECT count(*) FROM tasks WHERE {_OPEN}"))

    def first_added(self, ids: Collection[str]) -> str | None:
        sql = "SELECT id FROM tasks WHERE id IN (SELECT value FROM json_each(?)) ORDER BY position LIMIT 1"
        first: str | None = self._db.value(sql, json.dumps(list(ids)))
        return first

    def _as_json(self, where: str) -> list[str]:
        """A task loads several times faster from JSON than from its columns."""
        sql = f"SELECT json_object({_AS_JSON}) FROM tasks WHERE {where} ORDER BY position"
        return [text for (text,) in self._db.rows(sql)]

    def shipped_as(self, commits: Sequence[str]) -> list[Task]:
        sql = 'SELECT * FROM tasks WHERE "commit" IN (SELECT value FROM json_each(?)) ORDER BY position'
        return [_task(row) for row in self._db.rows(sql, json.dumps(commits))]

    def recently_closed(self, limit: int) -> list[Task]:
        sql = f"SELECT * FROM tasks WHERE NOT {_OPEN} ORDER BY position DESC LIMIT ?"
        return [_task(row) for row in reversed(self._db.rows(sql, limit))]

    def with_status(
        self, status: TaskStatus, limit: int, offset: int = 0, *, newest_first: bool = False
    ) -> list[Task]:
        sql = (
            f"SELECT * FROM tasks WHERE status = ? ORDER BY position {'DESC' * newest_first} LIMIT ? OFFSET ?"
        )
        return [_task(row) for row in self._db.rows(sql, status, limit, offset)]

    def latest_first(self, status: TaskStatus, limit: int, offset: int = 0) -> list[Task]:
        """Done tasks in the reverse of the order in which they shipped, and others in that of the board."""
        if status != "done":
            return self.with_status(status, limit, offset, newest_first=True)
        sql = """SELECT tasks.* FROM receipts CROSS JOIN tasks ON tasks.id = receipts.task
                 WHERE status = 'done'
                 AND receipts.rowid = (SELECT max(rowid) FROM receipts WHERE task = tasks.id)
                 ORDER BY receipts.rowid DESC LIMIT ? OFFSET ?"""
        return [_task(row) for row in self._db.rows(sql, limit, offset)]

    def dependents(self, id: str) -> list[Task]:
        """The tasks that come right after this one, unless they were dropped."""
        sql = """SELECT * FROM tasks WHERE instr(after, ?2) AND status != 'dropped'
                 AND ?1 IN (SELECT value FROM json_each(after)) ORDER BY position"""
        return [_task(row) for row in self._db.rows(sql, id, json.dumps(id))]

    def has_free_task(self) -> bool:
        """Whether a task is ready, as far as that is plain without reading all that are open."""
        return bool(
            self._db.value(
                "SELECT 1 FROM tasks WHERE status = 'todo' AND after = '[]' AND goal IS NULL LIMIT 1"
            )
        )

    def after_dropped(self, limit: int) -> list[Task]:
        sql = """SELECT * FROM tasks WHERE status = 'todo' AND after != '[]' AND EXISTS (
                     SELECT 1 FROM json_each(tasks.after) JOIN tasks AS earlier ON earlier.id = value
                     WHERE earlier.status = 'dropped') ORDER BY position LIMIT ?"""
        return [_task(row) for row in self._db.rows(sql, limit)]

    def proofs(self) -> dict[Strength, int]:
        sql = "SELECT proof, count(*) FROM tasks WHERE proof IS NOT NULL GROUP BY proof"
        return dict(map(tuple, self._db.rows(sql)))

    def tally(self) -> dict[TaskStatus, int]:
        return dict(map(tuple, self._db.rows("SELECT status, count(*) FROM tasks GROUP BY status")))

    def statuses(self, ids: set[str]) -> dict[str, TaskStatus]:
        sql = "SELECT id, status FROM tasks WHERE id IN (SELECT value FROM json_each(?))"
        return dict(map(tuple, self._db.rows(sql, json.dumps(list(ids)))))

    def add(
        self,
        contract: Contract,
        *,
        author: str,
        id: str | None = None,
        after: Sequence[str] = (),
        goal: int | None = None,
        phase: int = 1,
        lane: Lane = "auto",
        part_of: str | None = None,
    ) -> Task:
        with self._db.transaction():
            id = id or self._free_id()
            if self._db.value("SELECT status FROM goals WHERE id = ?", goal) == "dropped":
                raise UsageError(f"goal {goal} was dropped")
            if self.find(id):
                raise UsageError(f"there is a task {id!r} already")
            self._check_dependencies(id, after)
            self._db.insert(
                "tasks",
                id=id,
                title=contract.title,
                after=json.dumps(after),
                goal=goal,
                phase=phase,
                lane=lane,
                after_message=last_read_message(self._db),
            )
            self._store(id, 1, contract, author=author, reason=_PART_OF + part_of if part_of else "")
            self._db.log("task", f"added by the {author}: {contract.title}", id)
            return self.get(id)

    def _store(self, id: str, version: int, contract: Contract, **columns: str) -> None:
        hides = bool(criteria_with_commands(contract, hidden=True))
        self._db.insert(
            "contracts", task=id, version=version, contract=_contract_json(contract), hides=hides, **columns
        )

    def _free_id(self) -> str:
        number = self._db.value("SELECT coalesce(max(position), 0) + 1 FROM tasks")
        while self.find(f"t{number}"):
            number += 1
        return f"t{number}"

    def _check_dependencies(self, id: str, after: Sequence[str]) -> None:
        statuses = self.statuses(set(after))
        for other in after:
            if other == id:
                raise UsageError(f"dependency cycle: {id} -> {id}")
            if statuses.get(other, "dropped") == "dropped":
                state = "was dropped" if other in statuses else "does not exist"
                raise UsageError(f"{id} cannot come after {other}, which {state}")

    def set_after(self, id: str, after: Sequence[str]) -> None:
        with self._db.transaction():
            self._check_dependencies(id, after)
            if cycle := find_cycle({task.id: task.after for task in self.open()} | {id: after}):
                raise UsageError(f"dependency cycle: {' -> '.join(cycle)}")
            self._db.update("tasks", id, after=json.dumps(after))
            self._db.log("task", f"now comes after {', '.join(after) or 'nothing'}", id)

    def set_order_unchecked(self, id: str, *, after: Sequence[str], phase: int) -> None:
        """Set the dependencies and phase unchecked. For bulk changes, where the caller checks the graph."""
        self._db.update("tasks", id, after=json.dumps(after), phase=phase)

    def set_lane(self, id: str, lane: Lane) -> None:
        with self._db.transaction():
            self._db.update("tasks", id, lane=lane)
            self._db.log("task", f"is now in the {lane} lane", id)

    def versions(self, id: str) -> list[Amendment]:
        return self._amendments("task = ?", id)

    def for_agents(self, id: str | None, text: str) -> str:
        """A text about a task, without the checks that were made hidden after agents had quoted them."""
        versions = [version.contract for version in self.versions(id)] if id else []
        return without_checks_made_hidden(text, versions) if len(versions) > 1 else text

    def stated_by_user(self, id: str) -> Contract | None:
        """The last version of a task's contract that the user wrote or approved."""
        return next((v.contract for v in reversed(self.versions(id)) if v.author == "user"), None)

    def users_terms(self, id: str) -> Contract | None:
        """Like `stated_by_user`, but a part of a split task falls back to the task that it was split from."""
        first = self.versions(id)[0].reason
        whole = first.removeprefix(_PART_OF) if first.startswith(_PART_OF) else None
        return self.stated_by_user(id) or (self.users_terms(whole) if whole else None)

    def authors_of_commands(self, id: str) -> dict[str, str]:
        """Map each command in any version of the task's contract to the author who first wrote it."""
        newest_first = reversed(self.versions(id))
        return {command: v.author for v in newest_first for _, command in criteria_with_commands(v.contract)}

    def users_open_checks(self, *, but: str) -> set[str]:
        """The commands that the user wrote for all open tasks except the task `but`."""
        others = f"task != ? AND task IN (SELECT id FROM tasks WHERE {_OPEN})"
        latest = {version.task: version for version in self._amendments(f"author = 'user' AND {others}", but)}
        return {
            command
            for version in latest.values()
            for criterion, command in criteria_with_commands(version.contract)
            if not criterion.examined
        }

    def hidden_commands(self) -> list[str]:
        """Every hidden check that the user ever gave."""
        versions = self._amendments("author = 'user' AND hides")
        return list(
            {
                command
                for version in versions
                for _, command in criteria_with_commands(version.contract, hidden=True)
            }
        )

    def amendments(self) -> list[Amendment]:
        """Every change to a contract, except the examiner's additions of tests."""
        return self._amendments("version > 1 AND author != 'examiner'")

    def contract(self, task: Task) -> Contract:
        return self._amendments("task = ? AND version = ?", task.id, task.version)[0].contract

    def _amendments(self, where: str, *values: str | int) -> list[Amendment]:
        rows = self._db.rows(f"SELECT * FROM contracts WHERE {where} ORDER BY rowid", *values)
        return [record(Amendment, row, contract=json.loads(row["contract"])) for row in rows]

    def amend(self, id: str, contract: Contract, *, author: str, reason: str) -> Task:
        """Store a new version of the contract. Attempts and approvals under the old one no longer count."""
        with self._db.transaction():
            version = self.get(id).version + 1
            self._store(id, version, contract, author=author, reason=reason)
            self._db.update("tasks", id, version=version, title=contract.title)
            self._db.log("amendment", f"contract version {version}, by the {author}: {reason}", id)
            return self.get(id)

    def revise(self, task: Task, contract: Contract, *, author: str, reason: str) -> None:
        """Amend the contract and restart the task. An "unverified" task still has to be confirmed instead."""
        self.amend(task.id, contract, author=author, reason=reason)
        if task.status != "unverified":
            self.restart(task.id)

    def claim(self, id: str, run: int) -> bool:
        """Claim a task for a run, atomically. Returns False if that fails, as when a lease holds the task.

        A later run may take a task over from an earlier one.
        """
        sql = """UPDATE tasks SET status = 'in_progress', lease = ?1, reason = '' WHERE id = ?2
                 AND (status = 'todo' OR status = 'in_progress' AND lease <= ?1)
                 AND NOT EXISTS (SELECT 1 FROM leases WHERE task = ?2 AND state = 'held')"""
        return self._db.run(sql, run, id) == 1

    def move(self, id: str, status: TaskStatus, reason: str = "", *, advice: Adviser | None = None) -> None:
        """Give an open task any status but `done`, which only shipping sets. Ignores a closed task."""
        assert status != "done"
        with self._db.transaction():
            if self.get(id).status in CLOSED:
                return
            proof = "audited" if status == "already_done" else None
            self._db.update(
                "tasks", id, status=status, reason=reason, advice=advice, proof=proof, over_budget=0
            )
            if status != "waiting":
                self._db.run("UPDATE requests SET state = 'withdrawn' WHERE task = ? AND state = 'open'", id)
            if status != "todo":
                self._db.log(status, f"{status.replace('_', ' ')}: {reason}", id)

    def annotate(self, id: str, reason: str) -> None:
        """Give a task a reason to show beside it, and leave its status as it is."""
        with self._db.transaction():
            self._db.update("tasks", id, reason=reason)
            self._db.log("note", reason, id)

    def withdraw(self, id: str, reason: str, status: TaskStatus = "blocked") -> None:
        """Reopen a done task whose commit is gone. If it is blocked, its goal is not met any more."""
        with self._db.transaction():
            self._db.update("tasks", id, status=status, reason=reason, proof=None, commit=None)
            self._db.run("DELETE FROM promises WHERE task = ?", id)
            if status == "blocked":
                self._db.run(
                    "UPDATE goals SET status = 'open' WHERE status = 'done' AND id = ?", self.get(id).goal
                )
                self._db.log("blocked", f"blocked: {reason}", id)
            else:
                self._db.log("note", reason, id)

    def reopen_without_evidence(self) -> None:
        """Reopen every task that is marked finished but has no receipt or audit to support that."""
        sql = """SELECT id FROM tasks WHERE
                 status = 'done' AND NOT EXISTS (SELECT 1 FROM receipts WHERE task = tasks.id AND shipped)
                 OR status = 'already_done' AND NOT EXISTS (SELECT 1 FROM findings WHERE task = tasks.id)"""
        with self._db.transaction():
            for row in self._db.rows(sql):
                self._db.update("tasks", row["id"], status="todo", proof=None, commit=None)
                self._db.log("note", "was marked finished with nothing to show for it; reopened", row["id"])

    def awaiting_advice(self) -> dict[str, Adviser]:
        """Map each task that waits for advice to the role that is to give it."""
        sql = "SELECT id, advice FROM tasks WHERE status = 'todo' AND advice IS NOT NULL"
        return dict(map(tuple, self._db.rows(sql)))

    def hold_over_budget(self, id: str, reason: str) -> None:
        with self._db.transaction():
            self.move(id, "blocked", reason)
            self._db.update("tasks", id, over_budget=1)

    def over_budget(self) -> frozenset[str]:
        rows = self._db.rows("SELECT id FROM tasks WHERE status = 'blocked' AND over_budget")
        return frozenset(row["id"] for row in rows)

    def retry_state(self, id: str) -> RetryState:
        return RetryState.model_validate_json(self._db.value("SELECT standing FROM tasks WHERE id = ?", id))

    def set_retry_state(self, id: str, retry_state: RetryState) -> None:
        self._db.update("tasks", id, standing=retry_state.model_dump_json())

    def restart(self, id: str, *, brief: str | None = None, consults: int = 0) -> None:
        """Reset the task's escalation and set it to "todo". Its earlier failures no longer count."""
        with self._db.transaction():
            since = self._db.value("SELECT coalesce(max(id), 0) FROM attempts")
            brief = self.retry_state(id).brief if brief is None else brief
            self.set_retry_state(id, RetryState(since=since, consults=consults, brief=brief))
            self.move(id, "todo")
