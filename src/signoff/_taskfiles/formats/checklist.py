"""A plain Markdown checklist. Each outermost checkbox is a task, and those nested under it are its steps."""

from signoff._taskfiles.builder import Builder, Item
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.formats.ralphex import validation_commands
from signoff._taskfiles.markdown import Row, add_context_and_notes, boxes_of, steps_of


def read(rows: list[Row]) -> TaskFile | None:
    boxes, rest = boxes_of(rows)
    if not boxes:
        return None
    builder = Builder("checklist", commands=validation_commands(rows))
    for box in boxes:
        steps, text = steps_of(box.below)
        problem = f"{text}\n\nListed under: {box.heading}" if box.heading else text
        builder.items.append(Item(box.words, problem=problem, steps=steps, status=box.row.status))
    add_context_and_notes(builder, rows, rest)
    return builder.task_file()
