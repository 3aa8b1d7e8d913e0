"""The functions behind `signoff task import` and `signoff task export`."""

import contextlib
import os
from pathlib import Path
from typing import Literal

from signoff._core.errors import UsageError
from signoff._core.user_files import read_text
from signoff._step.project_state import ProjectState
from signoff._step.uncommitted import keep_out_of_snapshots
from signoff._taskfiles.entries import TaskEntry, TaskFile
from signoff._taskfiles.formats import native, read_task_file
from signoff._taskfiles.importer import Imported, Importer

MAX_BYTES = 50_000_000


class _DryRun(Exception):
    pass  # Raised to roll back the transaction of a dry run.


def import_tasks(project: ProjectState, path: Path, *, dry_run: bool) -> Imported:
    project.require_work_branch()
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES // 10**6} MB")
    text, source = read_text(path), os.path.relpath(path.resolve(), project.repo.root)
    try:
        task_file = read_task_file(text)
        journal = project.journal_if_any() if dry_run else project.journal()
        with contextlib.suppress(_DryRun), journal.transaction():
            # Piped input has no file name, so a later import recognises it only by its tasks.
            name = (
                source
                if path.is_file() and not str(path).startswith("/dev/")
                else f"stdin{journal.last_seq()}"
            )
            imported = Importer(
                journal, task_file, name, is_file=lambda other: os.path.isfile(project.repo.root / other)
            ).apply()
            if dry_run:
                raise _DryRun
            if imported.commands and (imported.added or imported.updated) and project.is_running():
                raise UsageError(
                    "a live run would start its commands before you had seen them; stop it first"
                )
            for entry in task_file.entries:
                keep_out_of_snapshots(project.repo, entry.contract)
    except UsageError as error:
        raise UsageError(f"{path} was not imported: {error}") from error
    return imported


def export_tasks(project: ProjectState, format: Literal["markdown", "json"]) -> str:
    if format not in ("markdown", "json"):
        raise UsageError(f"there is no format {format!r}; choose markdown or json")
    journal = project.journal_if_any()
    with journal.transaction():
        entries = [
            TaskEntry(
                contract=journal.board.contract(task),
                reason=task.reason if task.status in ("blocked", "dropped") else "",
                **task.model_dump(include={"id", "status", "after", "phase", "lane"}),
            )
            for task in journal.board.all()
        ]
        paths = dict.fromkeys(path for entry in entries for path in entry.contract.docs)
        docs = {path: text for path in paths if (text := journal.get_meta(f"doc {path}")) is not None}
    task_file = TaskFile(format=native.FORMAT, entries=tuple(entries), docs=docs)
    return native.to_json(task_file) if format == "json" else native.to_markdown(task_file)
