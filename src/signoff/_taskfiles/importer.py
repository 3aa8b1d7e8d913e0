"""Putting a file's tasks on the board. Only what the file has changed since last time is applied again."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath

from signoff._core.contract import Contract, Criterion, commanded, hash_of, settled
from signoff._core.errors import UsageError
from signoff._core.graph import find_cycle
from signoff._core.model import Frozen
from signoff._core.records import CLOSED, Task
from signoff._core.text import some
from signoff._journal import Journal
from signoff._journal.imports import Seen
from signoff._taskfiles.entries import Card, Sheet, arrival
from signoff._taskfiles.formats.native import FORMAT

PLAN = "plan"
_FROM = "from "


class Imported(Frozen):
    """What a file held, and what it changed."""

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


def _mark(criterion: Criterion) -> str:
    return criterion.text if criterion.examined else criterion.command or criterion.text


@dataclass
class Intake:
    journal: Journal
    sheet: Sheet
    source: str
    author: str = "user"
    goal: int | None = None
    ids: dict[str, str] = field(default_factory=dict)
    """The task on the board for each id in the file."""
    _notes: dict[str, list[str]] = field(default_factory=dict)

    def apply(self) -> Imported:
        """All of it or nothing."""
        journal, sheet, cards = self.journal, self.sheet, self.sheet.cards
        with journal.transaction():
            before = {task.id: task for task in journal.board.all()}
            source, known = self._known(before)
            self._name(known, set(before))
            dropped = {id for id, task in before.items() if task.status == "dropped"}
            dropped |= {self.ids[card.id] for card in cards if card.status == "dropped"}
            for path, text in sheet.docs.items():
                journal.remember(f"doc {path}", text)
            added, updated = [], []
            for card in cards:
                now = self._seen(card, before, dropped)
                try:
                    if card.id not in known:
                        added.append(self._add(card, now))
                    elif self._update(card, before[now.task], known[card.id], now):
                        updated.append(now.task)
                except UsageError as error:
                    raise UsageError(f"{card.id}: {error}") from error
                self._note_powers(card)
                if now != known.get(card.id) or sheet.format == FORMAT:
                    journal.imports.record(sheet.format, source, card.id, now)
            if "completed" in PurePath(self.source).parts[-2:-1]:
                for card in (card for card in cards if card.status == "todo"):
                    self._note(
                        "not ticked, and so to do, though the file is in completed/", self.ids[card.id]
                    )
            updated += self._missing([before[seen.task] for id, seen in known.items() if id not in self.ids])
            if cycle := find_cycle({task.id: task.after for task in journal.board.open()}):
                raise UsageError(f"dependency cycle: {' -> '.join(cycle[:50])}")
        notes = (f"{what} ({len(which):,}): {some(which, 20)}" for what, which in self._notes.items())
        return Imported(
            format=sheet.format,
            tasks=len(cards),
            finished=sum(arrival(card.status) == "unverified" for card in cards),
            dependencies=sum(len(card.after) for card in cards),
            added=tuple(added),
            updated=tuple(updated),
            commands=tuple(
                dict.fromkeys(command for card in cards for _, command in commanded(card.contract))
            ),
            mentioned=sheet.commands,
            notes=(*sheet.notes, *notes),
        )

    def _note(self, what: str, which: str) -> None:
        self._notes.setdefault(what, []).append(which)

    def _note_powers(self, card: Card) -> None:
        if self.sheet.format == FORMAT and card.contract.may_change:
            self._note("tasks that may change existing tests or protected files", card.id)
        for path in (path for criterion in card.contract.criteria for path in criterion.files):
            self._note("test files that come with their tasks, and that the checks will run", path)

    def _known(self, board: dict[str, Task]) -> tuple[str, dict[str, Seen]]:
        """The name under which this list came before, even if its file has moved, and what it held then."""
        imports, sheet = self.journal.imports, self.sheet
        source = f"{self.source}#{sheet.name}"
        known = imports.of(sheet.format, source)
        if sheet.format == FORMAT:
            own = (card for card in sheet.cards if card.id not in known and card.id in board)
            return source, known | {c.id: seen for c in own if (seen := self._same_task(c, board[c.id]))}
        if known or sheet.format == PLAN:
            return source, known
        for other in imports.sources(sheet.format):
            known = imports.of(sheet.format, other)
            same = sum(c.id in known and known[c.id].title == c.contract.title for c in sheet.cards)
            sizes = (len(known), len(sheet.cards))
            alike = same and (2 * same > min(sizes) or (2 * same,) * 2 == sizes)
            # Plans from one template share tasks, so under another path and title all must be the same.
            akin = other.startswith(f"{self.source}#") or other.endswith(f"#{sheet.name}")
            if alike and (akin or same == max(sizes)):
                return other, known
        return source, {}

    def _same_task(self, card: Card, task: Task) -> Seen | None:
        """The task as it stands, unless it shares nothing but its id with the exported one."""

        def marks(contract: Contract) -> set[str]:
            return {contract.title, *map(_mark, contract.criteria)}

        versions = [version.contract for version in self.journal.board.versions(task.id)]
        if all(marks(version).isdisjoint(marks(card.contract)) for version in versions):
            return None
        return self._as_it_stands(task)

    def _as_it_stands(self, task: Task) -> Seen:
        contract, status = hash_of(self.journal.board.contract(task)), arrival(task.status)
        return Seen(task.id, task.title, contract, status, list(task.after), task.lane, task.phase)

    def _name(self, known: dict[str, Seen], taken: set[str]) -> None:
        prefix = re.sub(r"\W+", "-", PurePath(self.source).stem).strip("-")[:20] or "file"
        wanted = {card.id for card in self.sheet.cards}
        for card in self.sheet.cards:
            if card.id in self.ids:
                raise UsageError(f"two tasks have the id {card.id}")
            id, number = known[card.id].task if card.id in known else card.id, 0
            while card.id not in known and (id in taken or (number and id in wanted)):
                number += 1
                id = f"{prefix}{number if number > 1 else ''}-{card.id}"[:64]
            if number:
                self._note("renamed, since another task has the id", f"{card.id} is {id}")
            self.ids[card.id] = id
            taken.add(id)

    def _seen(self, card: Card, board: dict[str, Task], dropped: set[str]) -> Seen:
        after = []
        for other in card.after:
            if other not in self.ids and other not in board:
                raise UsageError(f"{card.id} cannot come after {other}, which does not exist")
            if self.ids.get(other, other) in dropped and self.sheet.format != FORMAT:
                self._note("dependencies on dropped tasks, left out", f"{card.id} -> {other}")
            else:
                after.append(self.ids.get(other, other))
        contract, status = hash_of(settled(card.contract)), arrival(card.status)
        return Seen(self.ids[card.id], card.contract.title, contract, status, after, card.lane, card.phase)

    def _add(self, card: Card, now: Seen) -> str:
        board = self.journal.board
        board.add(card.contract, author=self.author, id=now.task, goal=self.goal, lane=card.lane)
        board.place(now.task, after=now.after, phase=card.phase)
        if now.status != "todo":
            self._move(card, now.task)
        return now.task

    def _move(self, card: Card, id: str) -> None:
        status = arrival(card.status)
        reason = "" if status == "todo" else card.reason
        self.journal.board.move(id, status, "imported as finished" if status == "unverified" else reason)

    def _update(self, card: Card, task: Task, old: Seen, now: Seen) -> bool:
        board = self.journal.board
        if now == old or (task.status in CLOSED and now == old._replace(status=arrival(task.status))):
            return False
        if task.status in CLOSED and now == self._as_it_stands(task):
            return False
        if task.status in CLOSED or self.journal.attempts.is_shipping(task.id):
            self._note("changed in the file, but finished or dropped here, and so left alone", task.id)
            return False
        if now.contract != old.contract and (merged := settled(self._merged(card, task))) != board.contract(
            task
        ):
            board.revise(task, merged, author=self.author, reason=f"{_FROM}{self.source}")
            if self.sheet.format != PLAN and merged.title != task.title:
                self._note("given another title", f"{task.id} (was: {task.title})")
            if task.status == now.status == "blocked":
                self._move(card, task.id)
        if (now.after, now.phase) != (old.after, old.phase):
            removed = set(old.after) - set(now.after)
            after = [other for other in dict.fromkeys((*now.after, *task.after)) if other not in removed]
            board.place(task.id, after=after, phase=now.phase)
        if now.lane not in (old.lane, task.lane):
            board.set_lane(task.id, card.lane)
        if now.status not in (old.status, arrival(task.status)):
            self._move(card, task.id)
        return board.get(task.id) != task

    def _merged(self, card: Card, task: Task) -> Contract:
        """Only an export knows of what was added to a task here, so from any other file that stays."""
        held, new = self.journal.board.contract(task), card.contract
        if self.sheet.format == FORMAT:
            return new
        criteria = (
            *(c for c in self._added_here(task) if _mark(c) not in map(_mark, new.criteria)),
            *new.criteria,
        )
        if self.sheet.format == PLAN:
            return new._with(criteria=criteria)
        docs = (path for path in held.docs if not path.startswith(".signoff/imported/"))
        return held._with(
            title=new.title, problem=new.problem, steps=new.steps, criteria=criteria, docs=(*new.docs, *docs)
        )

    def _added_here(self, task: Task) -> list[Criterion]:
        """The criteria that no file brought. The examiner's tests were written for the old words."""
        versions, filed = self.journal.board.versions(task.id), dict[str, bool]()
        for version in versions:
            for criterion in version.contract.criteria:
                filed.setdefault(_mark(criterion), version.version == 1 or version.reason.startswith(_FROM))
        held = (c for c in versions[-1].contract.criteria if not (c.examined and c.hidden))
        return [Criterion(text=c.text) if c.examined else c for c in held if not filed[_mark(c)]]

    def _missing(self, tasks: list[Task]) -> list[str]:
        """A plan is the whole of its goal. Any other list may be a part, so its silence drops nothing."""
        left = [task.id for task in tasks if task.status not in CLOSED]
        for id in left:
            if self.sheet.format == PLAN:
                self.journal.board.move(id, "dropped", "taken out of the plan")
                self._note("taken out of the plan, and so dropped", id)
            else:
                what = "no longer in the file, but worked on until `signoff task drop ID`"
                self._note(what, f"{id} ({self.journal.board.get(id).title})")
        return left if self.sheet.format == PLAN else []
