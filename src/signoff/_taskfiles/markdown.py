"""Parses Markdown checklists as other task tools do: by line, at any indent, outside code and comments."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from signoff._taskfiles.builder import Builder, step

_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_BULLET = re.compile(r"\s*(?:[-*+•–]|\d+[.)])\s")  # noqa: RUF001
_BOX = re.compile(r"(\s*)(?:[-*+•–]|\d+[.)])\s*\[\s?([ xX✓✔~/>-]?)\s?\](?![(\[]\S*[)\]]\s|\()\s*(.*)")  # noqa: RUF001
_NEARLY_A_BOX = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+\[[^\]P\d]\](?!\()|\[[ xX]\]\s)")
_MAX_TITLE_CHARS = 4000
_CODE_SPAN = re.compile(r"`[^`]*`")


@dataclass
class Row:
    """One line of the file."""

    number: int
    text: str
    inert: bool = False
    """Whether the line is inside fenced code or a comment."""
    level: int = 0
    """The heading level, or 0 if the line is not a heading."""
    mark: str | None = None
    """The character in the line's checkbox, or None if it has no checkbox."""
    words: str = ""
    """The text of the heading, or the text after the checkbox."""
    is_optional: bool = False
    """Kiro marks such a task with a star right after its box."""

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    @property
    def status(self) -> str:
        if self.mark in ("x", "X", "✓", "✔"):
            return "done"
        return "skipped" if self.mark in ("~", "-") else "optional" if self.is_optional else "todo"


@dataclass
class Checkbox:
    """A checkbox line, with the lines indented under it."""

    row: Row
    words: str
    heading: str
    below: list[Row] = field(default_factory=list)


def rows_of(text: str) -> list[Row]:
    rows, fence, comment = [], "", False
    for number, raw in enumerate(text.replace("\xa0", " ").expandtabs(4).split("\n"), 1):
        row = Row(number, raw.rstrip(), inert=bool(fence or comment))
        rows.append(row)
        if fence:
            fence = "" if row.text.strip().startswith(fence) and not row.text.strip(f" {fence[0]}") else fence
            continue
        if not comment and (opened := _FENCE.match(row.text)):
            fence, row.inert = opened[1], True
            continue
        bare = _CODE_SPAN.sub("", row.text)
        if "<!--" in bare or "-->" in bare:
            comment = bare.rfind("<!--") > bare.rfind("-->")
        if not row.inert and (heading := _HEADING.match(row.text)):
            row.level, row.words = len(heading[1]), heading[2].rstrip("# ")
        elif not row.inert and (box := _BOX.match(row.text)) and box[3]:
            star = row.text[box.start(3) - 1] == "]" and re.match(r"\\?\*\s+", box[3])
            row.mark, row.words, row.is_optional = (
                box[2] or " ",
                box[3][star.end() if star else 0 :],
                bool(star),
            )
    return rows


def boxes_of(rows: Sequence[Row]) -> tuple[list[Checkbox], list[Row]]:
    """Return the outermost checkboxes, and the rows that belong to none of them."""
    boxes: list[Checkbox] = []
    box: Checkbox | None = None
    rest, heading = [], ""
    for row in rows:
        inside = (
            box and not row.level and (not row.text or row.indent > box.row.indent + (row.mark is not None))
        )
        wraps = row.text and not (row.inert or row.level or row.mark or _BULLET.match(row.text))
        if (
            box
            and not box.below
            and len(box.words) < _MAX_TITLE_CHARS
            and wraps
            and not row.text.lstrip().startswith(("<!--", "---", "**", ">", "|"))
        ):
            box.words += f" {row.text.strip()}"
        elif box and inside:
            box.below.append(row)
        elif row.mark:
            boxes.append(box := Checkbox(row, row.words, heading))
        else:
            box, heading = None, row.words if row.level else heading
            rest.append(row)
    return boxes, rest


def title_of(rows: Sequence[Row]) -> str:
    return next((row.words for row in rows if row.level == 1), "")


def prose(rows: Sequence[Row]) -> str:
    return textwrap.dedent("\n".join(row.text for row in rows)).strip()


def steps_of(rows: Sequence[Row]) -> tuple[list[str], str]:
    """Return the checkboxes as steps, and the text around them."""
    boxes, rest = boxes_of(rows)
    steps = [
        step(
            f"{'(optional) ' * box.row.is_optional}{box.words}\n{prose(box.below)}",
            done=box.row.status == "done",
        )
        for box in boxes
    ]
    return steps, prose(rest)


def add_context_and_notes(builder: Builder, rows: Sequence[Row], outside: Sequence[Row]) -> None:
    """Keep the text outside the tasks as their linked doc, and note each checkbox that is not a task."""
    if any(row.text and not row.level for row in outside):
        builder.context = prose(outside)
    for row in outside:
        if row.mark:
            builder.note("boxes outside any task, kept only in the linked doc", f"line {row.number}")
    for row in rows:
        if row.mark is None and _BOX.match(row.text.replace("<!--", "")):
            builder.note(
                "boxes that are empty, in code or in a comment, and so no tasks", f"line {row.number}"
            )
        elif row.mark is None and _NEARLY_A_BOX.match(row.text):
            builder.note(
                "boxes that are quoted, have no bullet or an unknown mark, kept only as text",
                f"line {row.number}",
            )
