"""Names the files that an executor wrote and that its candidate lacks, such as ignored ones."""

import json
from collections.abc import Sequence

from signoff._checks.context import caveat
from signoff._core.records import Finding, Task
from signoff._core.text import summarize_list
from signoff._journal import Journal

_MAX_NAMED = 10


def record(journal: Journal, task: Task, files: Sequence[str]) -> None:
    """Store what the task's latest work left out, and tell the user."""
    if files or of_task(journal, task):
        journal.set_meta(f"left out {task.id}", json.dumps(files))
    for found in caveats(journal, task):
        journal.log("note", found.summary, task.id)


def of_task(journal: Journal, task: Task) -> list[str]:
    return list(json.loads(journal.get_meta(f"left out {task.id}") or "[]"))


def caveats(journal: Journal, task: Task) -> list[Finding]:
    """A finding for the auditor and the receipt, if anything was left out."""
    files = of_task(journal, task)
    summary = f"the executor wrote files that are left out of the commit: {summarize_list(files, _MAX_NAMED)}"
    return [caveat("left out", summary)] if files else []
