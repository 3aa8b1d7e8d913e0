"""Imported task files: the task that each entry became, and the entry as it was last imported."""

import json
from typing import NamedTuple

from signoff._journal.database import Database


class ImportedEntry(NamedTuple):
    task: str
    title: str
    contract: str
    """The hash of the contract."""
    status: str
    after: list[str]
    lane: str
    phase: int


class Imports:
    def __init__(self, db: Database) -> None:
        self._db = db

    def sources(self, format: str) -> list[str]:
        rows = self._db.rows("SELECT DISTINCT source FROM imports WHERE format = ?", format)
        return [row["source"] for row in rows]

    def of(self, format: str, source: str) -> dict[str, ImportedEntry]:
        rows = self._db.rows("SELECT key, seen FROM imports WHERE format = ? AND source = ?", format, source)
        return {row["key"]: ImportedEntry(**json.loads(row["seen"])) for row in rows}

    def is_imported(self, task: str) -> bool:
        """Whether the task was imported from a file."""
        return bool(self._db.value("SELECT 1 FROM imports WHERE json_extract(seen, '$.task') = ?", task))

    def record(self, format: str, source: str, key: str, seen: ImportedEntry) -> None:
        sql = "INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?)"
        self._db.run(sql, format, source, key, json.dumps(seen._asdict()))
