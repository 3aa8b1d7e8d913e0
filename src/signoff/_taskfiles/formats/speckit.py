"""Spec Kit's `tasks.md`: `- [ ] T001 [P] [US1] text`, under phases, with dependencies in prose."""

import re

from signoff._taskfiles.builder import Builder, Item
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.markdown import Checkbox, Row, add_context_and_notes, boxes_of, steps_of, title_of

_ID = r"T\d+[a-z]?"
_TASK = re.compile(rf"(?i)[*`\[]*({_ID})\b[*`\]:.]*\s+(.+)")
_TAGS = re.compile(r"(?i)(?:\**\[(?:P|US\d+)\]\**\s*)*")
_RANGE = re.compile(rf"(?i)\b({_ID})\b(?:\s*(?:[–—-]|\.\.|to|through)\s*({_ID})\b)?")  # noqa: RUF001
_LIST = rf"(?:[*`]*+{_ID}\b[*`]*+(?:[\s,&+/–—-]|\.\.|and\b|to\b|through\b)*+)++"  # noqa: RUF001
_DEPENDS = re.compile(rf"(?i)\b(?:depends? on|blocked by|requires)\b[:*\s]*+({_LIST})")
_STATED = re.compile(
    rf"(?i)\s*(?:[-*+]\s+)?({_LIST})[:(\s]*(depends? on|requires?|blocks?|before)\s+({_LIST})"
)
_MAX_RANGE = 1000


def read(rows: list[Row]) -> TaskFile | None:
    boxes, _ = boxes_of(rows)
    if 2 * sum(bool(_TASK.match(box.words)) for box in boxes) <= len(boxes):
        return None
    for row in rows:
        if row.mark and _TASK.match(row.words):
            row.text = row.text.lstrip()  # A checkbox with an id is a task, however it is indented.
    boxes, rest = boxes_of(rows)
    phases, phase = {}, 0
    for row in rows:
        phase += row.level == 2 and row.words.lower().lstrip("*").startswith("phase")
        phases[row.number] = max(phase, 1)
    builder = Builder("spec-kit", title_of(rows))
    builder.items = [_item(box, phases[box.row.number]) for box in boxes]
    _link(builder, rest)
    add_context_and_notes(builder, rows, rest)
    return builder.task_file()


def _item(box: Checkbox, phase: int) -> Item:
    task = _TASK.match(box.words)
    key, words = (task[1].capitalize(), task[2]) if task else ("", box.words)
    tags = found[0] if (found := _TAGS.match(words)) else ""
    steps, text = steps_of(box.below)
    problem = f"{text}\n\nListed under: {box.heading} {tags}" if box.heading or tags else text
    return Item(words[len(tags) :] or words, key, problem, steps, status=box.row.status, phase=phase)


def _link(builder: Builder, rest: list[Row]) -> None:
    """Set each item's dependencies from phrases such as "depends on T001" or "T002 blocks T003-T005"."""
    keys = [item.key for item in builder.items]
    positions = {key: position for position, key in enumerate(keys)}
    after: dict[str, list[str]] = {key: [] for key in keys}

    def keys_in(text: str) -> list[str]:
        found = []
        for first, last in ((a.capitalize(), b.capitalize()) for a, b in _RANGE.findall(text)):
            if (
                first in positions
                and last in positions
                and 0 < positions[last] - positions[first] <= _MAX_RANGE
            ):
                found += keys[positions[first] : positions[last] + 1]
            else:
                found += [first, last]
        return list(filter(None, found))

    for stated in filter(None, (_STATED.match(row.text) for row in rest if not row.inert)):
        waiting, awaited = keys_in(stated[1]), keys_in(stated[3])
        if stated[2].lower().startswith("b"):
            waiting, awaited = awaited, waiting
        for key in filter(after.__contains__, waiting):
            after[key] += awaited
    for item in builder.items:
        own = [key for text in _DEPENDS.findall(f"{item.title}\n{item.problem}") for key in keys_in(text)]
        item.after = [key for key in (*own, *after[item.key]) if key != item.key]
