"""Puts a file's tasks on the board. A repeated import applies only what has changed in the file."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePath

from signoff._core.contract import (
    Contract,
    Criterion,
    criteria_with_commands,
    hash_of,
    with_numbered_criteria,
)
from signoff._core.errors import UsageError
from signoff._core.graph import find_cycle
from signoff._core.model import Frozen
from signoff._core.records import CLOSED, Task
from signoff._core.text import summarize_list
from signoff._journal import Journal
from signoff._journal.imports import ImportedEntry
from signoff._taskfiles.entries import TaskEntry, TaskFile, imported_status
from signoff._taskfiles.formats.native import FORMAT

PLAN = "plan"
"""The format name of tasks that come from `signoff plan`."""
_REASON_PREFIX = "from "
"""Starts the reason of each contract version that an import creates."""


class Imported(Frozen):
    """The result of an import: what the file held, and what changed on the board."""

    format: str
    tasks: int
    finished: int
    """How many the file calls finished. They are `unverified` until a run confirms them."""
    dependencies: int
    added: tuple[str, ...]
    updated: tuple[str, ...]
    commands: tuple[str, ...]
    """The checks that a run will execute."""
    mentioned: tuple[str, ...]
    """Commands that the file lists for all its tasks. Agents see them; signoff does not run them."""
    notes: tuple[str, ...]


def _criterion_key(criterion: Criterion) -> str:
    """The string that identifies a criterion across versions of a contract."""
    return criterion.text if criterion.examined else criterion.command or criterion.text


@dataclass
class Importer:
    journal: Journal
    task_file: TaskFile
    source: str
    author: str = "user"
    goal: int | None = None
    is_file: Callable[[str], bool] = lambda source: False
    """Whether the source of an earlier import is still there."""
    ids: dict[str, str] = field(default_factory=dict)
    """Maps each id in the file to the task's id on the board."""
    _notes: dict[str, list[str]] = field(default_factory=dict)

    def apply(self) -> Imported:
        """Import the file in one transaction."""
        journal, task_file, entries = self.journal, self.task_file, self.task_file.entries
        with journal.transaction():
            before = {task.id: task for task in journal.board.all()}
            source, known = self._previous_import(before)
            self._assign_ids(known, set(before))
            dropped = {id for id, task in before.items() if task.status == "dropped"}
            dropped |= {self.ids[entry.id] for entry in entries if entry.status == "dropped"}
            for path, text in task_file.docs.items():
                journal.set_meta(f"doc {path}", text)
            added, updated = [], []
            for entry in entries:
                now = self._record_from_file(entry, before, dropped)
                try:
                    if entry.id not in known:
                        added.append(self._add(entry, now))
                    elif self._update(entry, before[now.task], known[entry.id], now):
                        updated.append(now.task)
                except UsageError as error:
                    raise UsageError(f"{entry.id}: {error}") from error
                self._note_permissions(entry)
                if now != known.get(entry.id) or task_file.format == FORMAT:
                    journal.imports.record(task_file.format, source, entry.id, now)
            if "completed" in PurePath(self.source).parts[-2:-1]:
                for entry in (entry for entry in entries if entry.status == "todo"):
                    self._note(
                        "not ticked, and so to do, though the file is in completed/", self.ids[entry.id]
                    )
            updated += self._handle_missing(
                [before[seen.task] for id, seen in known.items() if id not in self.ids]
            )
            if cycle := find_cycle({task.id: task.after for task in journal.board.open()}):
                raise UsageError(f"dependency cycle: {' -> '.join(cycle[:50])}")
        notes = (
            f"{what} ({len(which):,}): {summarize_list(which, 20)}" for what, which in self._notes.items()
        )
        return Imported(
            format=task_file.format,
            tasks=len(entries),
            finished=sum(imported_status(entry.status) == "unverified" for entry in entries),
            dependencies=sum(len(entry.after) for entry in entries),
            added=tuple(added),
            updated=tuple(updated),
            commands=tuple(
                dict.fromkeys(
                    command for entry in entries for _, command in criteria_with_commands(entry.contract)
                )
            ),
            mentioned=task_file.commands,
            notes=(*task_file.notes, *notes),
        )

    def _note(self, what: str, which: str) -> None:
        self._notes.setdefault(what, []).append(which)

    def _note_permissions(self, entry: TaskEntry) -> None:
        """Tell the user if a task may change protected files, or brings test files that will be run."""
        if self.task_file.format == FORMAT and entry.contract.may_change:
            self._note("tasks that may change existing tests or protected files", entry.id)
        for path in (path for criterion in entry.contract.criteria for path in criterion.files):
            self._note("test files that come with their tasks, and that the checks will run", path)

    def _previous_import(self, board: dict[str, Task]) -> tuple[str, dict[str, ImportedEntry]]:
        """Return this list's source name and its entries from the last import, even if its file has moved."""
        imports, task_file = self.journal.imports, self.task_file
        source = f"{self.source}#{task_file.name}"
        known = imports.of(task_file.format, source)
        if task_file.format == FORMAT:
            on_board = (entry for entry in task_file.entries if entry.id not in known and entry.id in board)
            return source, known | {
                e.id: record for e in on_board if (record := self._same_task(e, board[e.id]))
            }
        if known or task_file.format == PLAN:
            return source, known
        for other in imports.sources(task_file.format):
            known = imports.of(task_file.format, other)
            same = sum(e.id in known and known[e.id].title == e.contract.title for e in task_file.entries)
            sizes = (len(known), len(task_file.entries))
            alike = same and (2 * same > min(sizes) or (2 * same,) * 2 == sizes)
            # Plans from one template share some tasks. So if both path and title differ, all must match.
            # Many lists are called "Tasks", so a title counts only if the other file is gone.
            path = other.removesuffix(f"#{task_file.name}")
            has_moved = path != other and same > 1 and 2 * same > min(sizes) and not self.is_file(path)
            if has_moved or (alike and (other.startswith(f"{self.source}#") or same == max(sizes))):
                return other, known
        return source, {}

    def _same_task(self, entry: TaskEntry, task: Task) -> ImportedEntry | None:
        """The board task's current state, or None if it shares only its id with the exported entry."""

        def keys(contract: Contract) -> set[str]:
            return {contract.title, *map(_criterion_key, contract.criteria)}

        versions = [version.contract for version in self.journal.board.versions(task.id)]
        if all(keys(version).isdisjoint(keys(entry.contract)) for version in versions):
            return None
        return self._record_from_board(task)

    def _record_from_board(self, task: Task) -> ImportedEntry:
        contract, status = hash_of(self.journal.board.contract(task)), imported_status(task.status)
        return ImportedEntry(task.id, task.title, contract, status, list(task.after), task.lane, task.phase)

    def _assign_ids(self, known: dict[str, ImportedEntry], taken: set[str]) -> None:
        """Fill `ids`. A new task whose id is taken gets the file's name as a prefix."""
        prefix = re.sub(r"\W+", "-", PurePath(self.source).stem).strip("-")[:20] or "file"
        wanted = {entry.id for entry in self.task_file.entries}
        for entry in self.task_file.entries:
            if entry.id in self.ids:
                raise UsageError(f"two tasks have the id {entry.id}")
            id, number = known[entry.id].task if entry.id in known else entry.id, 0
            while entry.id not in known and (id in taken or (number and id in wanted)):
                number += 1
                id = f"{prefix}{number if number > 1 else ''}-{entry.id}"[:64]
            if number:
                self._note("renamed, since another task has the id", f"{entry.id} is {id}")
            self.ids[entry.id] = id
            taken.add(id)

    def _record_from_file(self, entry: TaskEntry, board: dict[str, Task], dropped: set[str]) -> ImportedEntry:
        """The record of what the file says about this entry, with ids translated to the board's."""
        after = []
        for other in entry.after:
            if other not in self.ids and other not in board:
                raise UsageError(f"{entry.id} cannot come after {other}, which does not exist")
            if self.ids.get(other, other) in dropped and self.task_file.format != FORMAT:
                self._note("dependencies on dropped tasks, left out", f"{entry.id} -> {other}")
            else:
                after.append(self.ids.get(other, other))
        contract, status = hash_of(with_numbered_criteria(entry.contract)), imported_status(entry.status)
        return ImportedEntry(
            self.ids[entry.id], entry.contract.title, contract, status, after, entry.lane, entry.phase
        )

    def _add(self, entry: TaskEntry, now: ImportedEntry) -> str:
        board = self.journal.board
        board.add(entry.contract, author=self.author, id=now.task, goal=self.goal, lane=entry.lane)
        board.set_order_unchecked(now.task, after=now.after, phase=entry.phase)
        if now.status != "todo":
            self._move(entry, now.task)
        return now.task

    def _move(self, entry: TaskEntry, id: str) -> None:
        status = imported_status(entry.status)
        reason = "" if status == "todo" else entry.reason
        self.journal.board.move(id, status, "imported as finished" if status == "unverified" else reason)

    def _update(self, entry: TaskEntry, task: Task, old: ImportedEntry, now: ImportedEntry) -> bool:
        """Apply the file's changes from `old` to `now`. Returns True if the task changed."""
        board = self.journal.board
        if now == old or (task.status in CLOSED and now == old._replace(status=imported_status(task.status))):
            return False
        if task.status in CLOSED and now == self._record_from_board(task):
            return False
        if task.status in CLOSED or self.journal.attempts.is_shipping(task.id):
            self._note("changed in the file, but finished or dropped here, and so left alone", task.id)
            return False
        if now.contract != old.contract and (
            merged := with_numbered_criteria(self._merged(entry, task))
        ) != board.contract(task):
            board.revise(task, merged, author=self.author, reason=f"{_REASON_PREFIX}{self.source}")
            if self.task_file.format != PLAN and merged.title != task.title:
                self._note("given another title", f"{task.id} (was: {task.title})")
            if task.status == now.status == "blocked":
                self._move(entry, task.id)
        if (now.after, now.phase) != (old.after, old.phase):
            removed = set(old.after) - set(now.after)
            after = [other for other in dict.fromkeys((*now.after, *task.after)) if other not in removed]
            board.set_order_unchecked(task.id, after=after, phase=now.phase)
        if now.lane not in (old.lane, task.lane):
            board.set_lane(task.id, entry.lane)
        if now.status not in (old.status, imported_status(task.status)):
            self._move(entry, task.id)
        return board.get(task.id) != task

    def _merged(self, entry: TaskEntry, task: Task) -> Contract:
        """The entry's contract, plus what was added to the task on the board.

        An export contains those additions itself, so its contract is used unchanged.
        """
        current, new = self.journal.board.contract(task), entry.contract
        if self.task_file.format == FORMAT:
            return new
        criteria = (
            *(
                c
                for c in self._added_on_board(task)
                if _criterion_key(c) not in map(_criterion_key, new.criteria)
            ),
            *new.criteria,
        )
        if self.task_file.format == PLAN:
            return new._with(criteria=criteria)
        docs = (path for path in current.docs if not path.startswith(".signoff/imported/"))
        return current._with(
            title=new.title, problem=new.problem, steps=new.steps, criteria=criteria, docs=(*new.docs, *docs)
        )

    def _added_on_board(self, task: Task) -> list[Criterion]:
        """The task's criteria that came from no file.

        The examiner's tests are left out, because they were written for the old wording.
        """
        versions, from_file = self.journal.board.versions(task.id), dict[str, bool]()
        for version in versions:
            for criterion in version.contract.criteria:
                from_file.setdefault(
                    _criterion_key(criterion),
                    version.version == 1 or version.reason.startswith(_REASON_PREFIX),
                )
        current = (c for c in versions[-1].contract.criteria if not (c.examined and c.hidden))
        return [
            Criterion(text=c.text) if c.examined else c for c in current if not from_file[_criterion_key(c)]
        ]

    def _handle_missing(self, tasks: list[Task]) -> list[str]:
        """Handle open tasks that are no longer in the file. Returns the ids of those that were dropped.

        A plan lists all tasks of its goal, so a task removed from it is dropped. Any other list may be
        partial, so its missing tasks are only noted.
        """
        left = [task.id for task in tasks if task.status not in CLOSED]
        for id in left:
            if self.task_file.format == PLAN:
                self.journal.board.move(id, "dropped", "taken out of the plan")
                self._note("taken out of the plan, and so dropped", id)
            else:
                what = "no longer in the file, but worked on until `signoff task drop ID`"
                self._note(what, f"{id} ({self.journal.board.get(id).title})")
        return left if self.task_file.format == PLAN else []
