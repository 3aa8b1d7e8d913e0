"""Task lists in and out."""

import contextlib
import os
from pathlib import Path
from typing import Literal

from signoff._core.errors import UsageError
from signoff._step.project_state import Home, read_text
from signoff._step.uncommitted import keep_out_of_snapshots
from signoff._taskfiles.entries import Card, Sheet
from signoff._taskfiles.formats import native, read_sheet
from signoff._taskfiles.importer import Imported, Intake

MAX_BYTES = 50_000_000


class _DryRun(Exception):
    pass


def import_tasks(home: Home, path: Path, *, dry_run: bool) -> Imported:
    home.require_work_branch()
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES // 10**6} MB")
    text, source = read_text(path), os.path.relpath(path.resolve(), home.repo.root)
    try:
        sheet = read_sheet(text)
        journal = home.reading() if dry_run else home.writing()
        with contextlib.suppress(_DryRun), journal.transaction():
            # What comes down a pipe has no name, so it is known again by its tasks alone.
            name = (
                source
                if path.is_file() and not str(path).startswith("/dev/")
                else f"stdin{journal.last_seq()}"
            )
            imported = Intake(journal, sheet, name).apply()
            if dry_run:
                raise _DryRun
            if imported.commands and (imported.added or imported.updated) and home.is_running():
                raise UsageError(
                    "a live run would start its commands before you had seen them; stop it first"
                )
            for card in sheet.cards:
                keep_out_of_snapshots(home.repo, card.contract)
    except UsageError as error:
        raise UsageError(f"{path} was not imported: {error}") from error
    return imported


def export_tasks(home: Home, format: Literal["markdown", "json"]) -> str:
    if format not in ("markdown", "json"):
        raise UsageError(f"there is no format {format!r}; choose markdown or json")
    journal = home.reading()
    with journal.transaction():
        cards = [
            Card(
                contract=journal.board.contract(task),
                reason=task.reason if task.status in ("blocked", "dropped") else "",
                **task.model_dump(include={"id", "status", "after", "phase", "lane"}),
            )
            for task in journal.board.all()
        ]
        paths = dict.fromkeys(path for card in cards for path in card.contract.docs)
        docs = {path: text for path in paths if (text := journal.recall(f"doc {path}")) is not None}
    sheet = Sheet(format=native.FORMAT, cards=tuple(cards), docs=docs)
    return native.to_json(sheet) if format == "json" else native.to_markdown(sheet)
