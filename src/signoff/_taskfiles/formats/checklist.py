"""A plain Markdown checklist. Each outermost checkbox is a task, and those nested under it are its steps."""

import re

from signoff._taskfiles.builder import Builder, Item
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.formats.ralphex import validation_commands
from signoff._taskfiles.markdown import Row, add_context_and_notes, boxes_of, steps_of

_NUMBERED = re.compile(r"\d+(\.\d*)* ")
_KIROS_WORDS = re.compile(r"(?i)\s*- [_*]Requirements: |# Implementation Plan\b")


def _is_from_kiro(rows: list[Row]) -> bool:
    is_numbered = any(row.mark and _NUMBERED.match(row.words) for row in rows)
    return is_numbered and any(row.is_optional or _KIROS_WORDS.match(row.text) for row in rows)


def read(rows: list[Row]) -> TaskFile | None:
    boxes, rest = boxes_of(rows)
    if not boxes:
        return None
    builder = Builder("checklist", commands=validation_commands(rows))
    started = ("-", "~") if _is_from_kiro(rows) else ()  # There they mean "in progress" and "queued".
    for box in boxes:
        status = "todo" if box.row.mark in started else box.row.status
        steps, text = steps_of(box.below)
        problem = f"{text}\n\nListed under: {box.heading}" if box.heading else text
        builder.items.append(Item(box.words, problem=problem, steps=steps, status=status))
    add_context_and_notes(builder, rows, rest)
    return builder.task_file()
