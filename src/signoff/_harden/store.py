"""Reads and writes `harden`'s cycles and flaws in the journal."""

from typing import TYPE_CHECKING

from signoff._harden.records import CycleRecord, FlawRecord

if TYPE_CHECKING:
    from signoff._journal.database import Database


class HardenStore:
    def __init__(self, db: "Database") -> None:
        self._db = db

    def cycles(self) -> list[CycleRecord]:
        rows = self._db.rows("SELECT cycle FROM cycles ORDER BY number")
        return [CycleRecord.model_validate_json(row["cycle"]) for row in rows]

    def flaws(self, cycle: int | None = None) -> list[FlawRecord]:
        rows = self._db.rows("SELECT flaw FROM flaws WHERE cycle = coalesce(?, cycle) ORDER BY rowid", cycle)
        return [FlawRecord.model_validate_json(row["flaw"]) for row in rows]

    def put_cycle(self, cycle: CycleRecord) -> CycleRecord:
        sql = "INSERT INTO cycles VALUES (?1, ?2) ON CONFLICT (number) DO UPDATE SET cycle = ?2"
        self._db.run(sql, cycle.number, cycle.model_dump_json())
        return cycle

    def put(self, flaw: FlawRecord) -> FlawRecord:
        sql = "INSERT INTO flaws VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET flaw = ?3"
        self._db.run(sql, flaw.id, flaw.cycle, flaw.model_dump_json())
        return flaw

    def forget(self, flaw: FlawRecord) -> None:
        self._db.run("DELETE FROM flaws WHERE id = ?", flaw.id)

    def next_number(self) -> int:
        return int(self._db.value("SELECT coalesce(max(CAST(substr(id, 2) AS INTEGER)), 0) + 1 FROM flaws"))
