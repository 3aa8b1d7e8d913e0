"""The SQLite file: opening, migrating, transactions and events."""

import fcntl
import json
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from signoff._core.errors import SignoffError
from signoff._core.model import Frozen
from signoff._core.records import Event
from signoff._core.text import strip_controls
from signoff._journal.schema import MIGRATIONS

Record = TypeVar("Record", bound=Frozen)


def record(kind: type[Record], row: sqlite3.Row, **decoded: Any) -> Record:
    """Build a record from the columns that are named like its fields. `decoded` overrides columns."""
    return kind.model_validate({name: row[name] for name in row.keys() & kind.model_fields.keys()} | decoded)


def _create_if_missing(path: Path, name: str) -> None:
    """The file appears with its header. So one of 0 bytes is damaged, which SQLite would not notice."""
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            with closing(sqlite3.connect(new := Path(folder, path.name))) as database:
                database.execute("PRAGMA journal_mode = WAL")
            with (path.parent / f"{path.name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not path.exists():
                    new.rename(path)
    if not path.is_file() or not path.stat().st_size:
        raise SignoffError(
            f"{name} {path} is damaged: it is empty. It was left untouched. Restore it from a backup, "
            "or delete it to start anew; no commit depends on it"
        )


class Sqlite:
    """Threads share the connection. While one is in a transaction, the others wait."""

    def __init__(self, path: Path | None, migrations: Sequence[str], name: str) -> None:
        """Open the file at `path`, or an empty database in memory. `name` is what messages call it."""
        self._lock = threading.RLock()
        try:
            if path:
                _create_if_missing(path, name)
            self._db = sqlite3.connect(
                path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
            )
            self._db.row_factory = sqlite3.Row
            self._migrate(migrations, name)
        except sqlite3.DatabaseError as error:
            raise SignoffError(f"cannot open {name} {path}: {error}") from error
        self._db.execute("PRAGMA foreign_keys = ON")

    def _migrate(self, migrations: Sequence[str], name: str) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(migrations):
            self.close()
            raise SignoffError(
                f"{name} has schema {version}, but this signoff knows only {len(migrations)}. "
                "It was left untouched; upgrade signoff."
            )
        if version == len(migrations):
            return
        self._db.execute("PRAGMA journal_mode = WAL")
        with self.transaction():
            for migration in migrations[self.value("PRAGMA user_version") :]:
                # executescript would commit, so a crash could leave a partly migrated schema.
                for statement in migration.split(";\n"):
                    self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {len(migrations)}")

    def read_through(self, change: Callable[[str], str]) -> None:
        """Apply `change` to every text that is read from here on."""
        self._db.text_factory = lambda data: change(data.decode())

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block atomically. A nested transaction that fails rolls back only its own changes."""
        with self._lock:
            nested = self._db.in_transaction
            try:
                self._db.execute("SAVEPOINT inner" if nested else "BEGIN IMMEDIATE")
                yield
            except BaseException:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK TO inner" if nested else "ROLLBACK")
                raise
            finally:
                if self._db.in_transaction:
                    self._db.execute("RELEASE inner" if nested else "COMMIT")

    def run(self, sql: str, *values: Any) -> int:
        """Execute a statement and return how many rows it changed."""
        with self._lock:
            return self._db.execute(sql, values).rowcount

    def rows(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def insert(self, table: str, **columns: Any) -> int:
        names, marks = ", ".join(f'"{name}"' for name in columns), ", ".join("?" * len(columns))
        sql = f"INSERT INTO {table} ({names}) VALUES ({marks})"
        with self._lock:
            return self._db.execute(sql, tuple(columns.values())).lastrowid or 0

    def update(self, table: str, id: str | int, **columns: Any) -> None:
        assignments = ", ".join(f'"{name}" = ?' for name in columns)
        self.run(f"UPDATE {table} SET {assignments} WHERE id = ?", *columns.values(), id)


class Database(Sqlite):
    def __init__(self, path: Path | None) -> None:
        super().__init__(path, MIGRATIONS, "the journal")

    def get_meta(self, key: str) -> str | None:
        value: str | None = self.value("SELECT value FROM meta WHERE key = ?", key)
        return value

    def set_meta(self, key: str, value: str) -> None:
        self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)

    def log(self, kind: str, text: str, task: str | None = None, **data: Any) -> int:
        return self.insert(
            "events", at=time.time(), kind=kind, text=strip_controls(text), task=task, data=json.dumps(data)
        )

    def last_seq(self) -> int:
        return int(self.value("SELECT coalesce(max(seq), 0) FROM events"))

    def events_for_user(self, since_task: str | None) -> list[Event]:
        """The roles' notes since the last stop before this task was added, or else since the last stop."""
        sql = """SELECT * FROM events WHERE kind = 'for_user' AND seq > ifnull((
                     SELECT max(seq) FROM events WHERE kind = 'stop'
                     AND seq < ifnull((SELECT min(seq) FROM events WHERE task = ?), seq + 1)), 0)"""
        return [record(Event, row, data=json.loads(row["data"])) for row in self.rows(sql, since_task)]

    def events(
        self, *, after: int = 0, task: str | None = None, last: int = -1, first: int | None = None
    ) -> list[Event]:
        where, values = ("task = ? AND seq > ?", (task, after)) if task else ("seq > ?", (after,))
        order, limit = ("DESC", last) if first is None else ("", first)
        rows = self.rows(f"SELECT * FROM events WHERE {where} ORDER BY seq {order} LIMIT ?", *values, limit)
        return [record(Event, row, data=json.loads(row["data"])) for row in (rows[::-1] if order else rows)]
