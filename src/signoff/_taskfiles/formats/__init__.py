"""Detects a task list's format from its content. To add a format, write a module and list it here."""

import json
import re
from collections.abc import Callable
from typing import Any

from signoff._core.errors import UsageError
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.formats import (
    beads,
    checklist,
    features,
    jira,
    native,
    ralph,
    ralphex,
    speckit,
    taskmaster,
)
from signoff._taskfiles.markdown import Row, rows_of
from signoff._taskfiles.outline import kind_of

JSON: tuple[Callable[[Any], TaskFile | None], ...] = (
    native.from_json,
    ralph.read,
    taskmaster.read,
    features.read,
    beads.read,
)
MARKDOWN: tuple[Callable[[list[Row]], TaskFile | None], ...] = (speckit.read, ralphex.read, checklist.read)
"""Each reader returns None if the input is not in its format."""

_KNOWN_FORMATS = (
    "a Markdown checklist, a ralphex plan, Spec Kit's or Kiro's tasks.md, Ralph's prd.json, Task Master's "
    "tasks.json, Beads' issues.jsonl, feature_list.json, Jira's CSV (with the columns Summary and Issue "
    "key, in English), or what `signoff task export` writes"
)


def read_task_file(text: str) -> TaskFile:
    if not text.strip():
        raise UsageError("the file is empty")
    if kind_of(text):
        return native.from_markdown(text)
    start = "".join(text.lstrip()[:1000].split())
    if start.startswith(("{", "[{", "[]", '["')):
        data = _json(text)
        results = (read(data) for read in JSON)
    elif from_jira := jira.read(text):
        return from_jira
    else:
        rows = rows_of(text)
        results = (read(rows) for read in MARKDOWN)
    if task_file := next(filter(None, results), None):
        return task_file
    if not start.startswith(("{", "[")) and re.search(r'(?m)^\[?\s{0,9}\{\s{0,9}"', text[:2000]):
        raise UsageError("something stands before its JSON, such as a comment or a code fence; take that out")
    if re.search(r"(?m)^## Task \S+: ", text):
        raise UsageError("a task list in signoff's own form must start with `<!-- signoff tasks 1 -->`")
    raise UsageError(f"it holds no task in a known format: {_KNOWN_FORMATS}")


def _json(text: str) -> Any:
    """The one value in the text, or a list of them if there are several, as in JSON Lines."""
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    try:
        while position < len(text):
            if text[position].isspace():
                position += 1
                continue
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except json.JSONDecodeError as error:
        raise UsageError(f"line {error.lineno} is not valid JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise UsageError("its JSON is nested too deeply, or holds too long a number") from error
    return values[0] if len(values) == 1 else values
