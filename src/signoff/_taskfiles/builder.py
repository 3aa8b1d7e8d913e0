"""Turns another tool's tasks into entries that fit a contract's limits, and notes what is left out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from signoff._core.contract import MAX_CONTRACT, MAX_CRITERIA, Contract, Criterion
from signoff._core.errors import UsageError
from signoff._core.graph import find_cycle
from signoff._core.text import digest, one_line, strip_controls, summarize_list
from signoff._taskfiles.entries import ImportedStatus, TaskEntry, TaskFile

MAX_TASKS = 100_000

_MAX_ITEM_CHARS = 4000
_STATUS_WORDS: dict[ImportedStatus, str] = {
    "todo": "todo open pending in-progress review hooked",
    "unverified": "done completed closed",
    "blocked": "blocked deferred pinned skipped optional",
    "dropped": "cancelled canceled",
}
_STATUSES = {word: status for status, words in _STATUS_WORDS.items() for word in words.split()}


@dataclass
class Item:
    """A task as a format's reader found it."""

    title: str
    key: str = ""
    """Its id in the file, if it has one."""
    problem: str = ""
    steps: Sequence[str] = ()
    criteria: Sequence[str] = ()
    status: str = "todo"
    after: Sequence[str] = ()
    implied: Sequence[str] = ()
    """Dependencies that follow from a parent's or a subtask's."""
    rank: float = 0
    phase: int = 1


@dataclass
class Builder:
    """Collects the items that a format's reader finds, and builds a TaskFile from them."""

    format: str
    name: str = ""
    context: str = ""
    """What the file says outside its tasks."""
    commands: Sequence[str] = ()
    items: list[Item] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)
    _notes: dict[str, list[str]] = field(default_factory=dict)
    _docs: dict[str, str] = field(default_factory=dict)

    def note(self, what: str, which: str) -> None:
        self._notes.setdefault(what, []).append(which)

    def task_file(self) -> TaskFile:
        if len(self.items) > MAX_TASKS:
            raise UsageError(f"it holds {len(self.items):,} tasks, and the limit is {MAX_TASKS:,}")
        shared_docs = [self._doc(self.context)] if self.context.strip() else []
        ids = self._ids()
        edges = self._edges(ids)
        entries = [
            self._entry(id, item, edges[id], shared_docs)
            for id, item in sorted(zip(ids, self.items, strict=True), key=lambda pair: pair[1].rank)
        ]
        for name in sorted(+self.unread):
            self.note("fields that were not carried over", name)
        notes = tuple(
            f"{what} ({len(which):,}): {summarize_list(which, 20)}" for what, which in self._notes.items()
        )
        return TaskFile(
            format=self.format,
            name=one_line(self.name),
            entries=tuple(entries),
            docs=self._docs,
            notes=notes,
            commands=tuple(self.commands),
        )

    def _ids(self) -> list[str]:
        """An id for each item. A missing id is derived from the title, so reordering does not change it."""
        ids, seen = [], Counter[str]()
        for number, item in enumerate(self.items, 1):
            words = " ".join(unicodedata.normalize("NFKC", strip_controls(item.title)).casefold().split())
            if not words:
                raise UsageError(f"task {item.key or number} has no title")
            id = re.sub(r"[^\w.-]+", "-", item.key).strip("-.") or f"t-{digest(words)[:8]}"
            id = id if len(id) <= 56 else f"{id[:47]}-{digest(id)[:8]}"
            seen[id] += 1
            if seen[id] > 1:
                self.note("repeated in the file, and kept apart", item.key or item.title)
                id = f"{id}.{digest(f'{id} {seen[id]}')[:6]}"
            ids.append(id)
        return ids

    def _edges(self, ids: list[str]) -> dict[str, list[str]]:
        """Each task's dependencies. If there is a cycle, all implied dependencies are left out."""
        items = dict(zip(ids, self.items, strict=True))
        by_key = {item.key: id for id, item in reversed(items.items())}
        for id, item in items.items():
            for key in dict.fromkeys((*item.after, *item.implied)):
                if key not in by_key:
                    self.note("dependencies left out, since the file has no such task", f"{id} -> {key}")

        def found(keys: Sequence[str]) -> list[str]:
            return [by_key[key] for key in dict.fromkeys(keys) if key in by_key]

        stated = {id: found(item.after) for id, item in items.items()}
        implied = {id: found(item.implied) for id, item in items.items()}
        both = {id: list(dict.fromkeys([*stated[id], *implied[id]])) for id in ids}
        if not find_cycle(both):
            return both
        for id in filter(implied.get, ids):
            self.note("dependencies through a parent or subtask left out, since they form a cycle", id)
        return stated

    def _entry(self, id: str, item: Item, after: list[str], shared_docs: list[str]) -> TaskEntry:
        word = re.sub(r"[_ ]", "-", item.status.lower()) or "todo"
        if word not in _STATUSES:
            self.note("unknown status, taken as todo", f"{id} ({word})")
        status = "todo" if word == "blocked" and after else _STATUSES.get(word, "todo")
        return TaskEntry(
            id=id,
            contract=self._contract(id, item, shared_docs),
            status=status,
            reason=f"{word} in the imported file" if status in ("blocked", "dropped") else "",
            after=tuple(after),
            phase=min(item.phase, 1000),
        )

    def _contract(self, id: str, item: Item, docs: list[str]) -> Contract:
        full_title = " ".join(strip_controls(item.title).split())
        title, problem = one_line(full_title), strip_controls(item.problem).strip()
        steps = _cleaned(item.steps)
        criteria = _cleaned(item.criteria) or [full_title]
        if title != full_title and item.criteria:
            problem = f"{full_title}\n\n{problem}".strip()
        sizes = list(map(len, (*steps, *criteria)))
        if (
            len(problem) + sum(sizes) > MAX_CONTRACT
            or max(sizes) > _MAX_ITEM_CHARS
            or len(criteria) > MAX_CRITERIA
        ):
            self.note("too long for a contract, so the whole text is a linked doc", id)
            parts = ["# " + full_title, problem, "## Steps", *steps, "## Criteria", *criteria]
            docs = [self._doc("\n\n".join(parts)), *docs]
            problem = f"{one_line(problem, 2000)}\n\nThe whole task is in the linked doc {docs[0]}."
            steps = _truncated(
                [one_line(step.partition("\n")[0]) for step in steps], "The other steps in the linked doc"
            )
            criteria = _truncated(criteria, "Every other criterion in the linked doc holds")
        return Contract(
            title=title,
            problem=problem,
            steps=tuple(steps),
            criteria=tuple(Criterion(text=text) for text in criteria),
            docs=tuple(docs),
        )

    def _doc(self, text: str) -> str:
        """Add the text as a linked doc, and return its path."""
        text = re.sub(r"\n{3,}", "\n\n", strip_controls(text)).strip()
        path = f".signoff/imported/{digest(text)[:12]}.md"
        self._docs[path] = text
        return path


def _cleaned(texts: Sequence[str]) -> list[str]:
    return list(filter(None, (strip_controls(text).strip() for text in texts)))


def _truncated(texts: list[str], rest: str) -> list[str]:
    """The leading texts that fit in a contract, followed by `rest` if any were left out."""
    room = _MAX_ITEM_CHARS
    for number, text in enumerate(texts):
        room -= len(text)
        if room < 0 or number == MAX_CRITERIA - 1:
            return [*texts[:number], rest]
    return texts


def step(text: str, *, done: bool) -> str:
    return f"(marked done) {text}" if done else text


def is_done(status: str) -> bool:
    return _STATUSES.get(status.lower()) == "unverified"
