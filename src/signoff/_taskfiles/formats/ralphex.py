"""A ralphex plan: `### Task N: title`, with checkboxes under it."""

import re

from signoff._taskfiles.builder import Builder, Item
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.markdown import Row, add_context_and_notes, steps_of, title_of

_TASK = re.compile(r"(?i)\**(task|iteration)\s+(\d[\w.]*?)\**\s*[:.–—-]\**\s+(.+)")  # noqa: RUF001
_COMMAND = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:[^`]*`([^`]+)`.*|(.+))")
_QUOTED_BOX = re.compile(r"\[[ xX]\]")


def read(rows: list[Row]) -> TaskFile | None:
    sections: list[tuple[re.Match[str], list[Row]]] = []
    outside: list[Row] = []
    current, level = outside, 0
    for row in rows:
        if row.level > 1 and (task := _TASK.fullmatch(row.words)):
            current, level = [], row.level
            sections.append((task, current))
            continue
        if 0 < row.level <= min(level, 2):
            current = outside
        current.append(row)
    if not sections:
        return None
    builder = Builder("ralphex-plan", title_of(rows), commands=validation_commands(rows))
    for task, body in sections:
        steps, problem = steps_of(body)
        boxes = [r for r in body if r.mark and (r.status == "done" or not _QUOTED_BOX.search(r.words))]
        status = "done" if boxes and all(row.status == "done" for row in boxes) else "todo"
        builder.items.append(Item(task[3], f"{task[1]}-{task[2]}".lower(), problem, steps, status=status))
    add_context_and_notes(builder, rows, outside)
    return builder.task_file()


def validation_commands(rows: list[Row]) -> list[str]:
    """The commands listed under the heading "Validation Commands"."""
    commands, inside = [], False
    for row in rows:
        if row.level:
            inside = row.words.lower().startswith("validation commands")
        elif inside and row.inert and row.text.strip() and not row.text.strip().startswith(("```", "~~~")):
            commands.append(row.text.strip())
        elif inside and (found := _COMMAND.fullmatch(row.text)):
            commands.append(found[1] or found[2])
    return commands
