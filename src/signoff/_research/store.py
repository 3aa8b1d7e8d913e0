"""What `research` keeps in the journal."""

from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from signoff._core.model import Frozen
from signoff._core.receipt import Measured
from signoff._core.records import Spent
from signoff._host.measurer import Reading
from signoff._research.keep_rule import Knowledge
from signoff._research.records import Experiment, Holdout, Study

if TYPE_CHECKING:
    from signoff._journal.database import Database


class Trial(Frozen):
    """What measuring one attempt came to."""

    experiment: Experiment
    measured: Measured | None = None
    """Set if it beat the champion."""
    output: str = ""


@cache
def _knowledge() -> TypeAdapter[Knowledge]:
    return TypeAdapter(Knowledge)


class Notebook:
    def __init__(self, db: "Database") -> None:
        self._db = db

    def study(self) -> Study | None:
        stored = self._db.recall("research study")
        return Study.model_validate_json(stored) if stored else None

    def begin(self, study: Study) -> None:
        """Forget any baseline. There must be no other experiment."""
        with self._db.transaction():
            self._db.run("DELETE FROM experiments")
            self._db.run("DELETE FROM meta WHERE key LIKE 'research %'")
            self._db.run("UPDATE measurements SET place = NULL")
            self._db.remember("research study", study.model_dump_json())

    def knowledge(self) -> Knowledge:
        return _knowledge().validate_json(self._db.recall("research knowledge") or "{}")

    def learn(self, known: Knowledge) -> None:
        self._db.remember("research knowledge", _knowledge().dump_json(known).decode())

    def holdout(self) -> Holdout | None:
        stored = self._db.recall("research holdout")
        return Holdout.model_validate_json(stored) if stored else None

    def set_holdout(self, holdout: Holdout) -> None:
        self._db.remember("research holdout", holdout.model_dump_json())

    def warnings(self) -> list[str]:
        return (self._db.recall("research warnings") or "").splitlines()

    def set_warnings(self, warnings: list[str]) -> None:
        self._db.remember("research warnings", "\n".join(warnings))

    def experiments(self) -> list[Experiment]:
        """All of them, each at the index of its number."""
        rows = self._db.rows("SELECT experiment FROM experiments ORDER BY number")
        return [Experiment.model_validate_json(row[0]) for row in rows]

    def experiment(self, number: int) -> Experiment:
        stored = self._db.value("SELECT experiment FROM experiments WHERE number = ?", number)
        return Experiment.model_validate_json(stored)

    def on_trial(self) -> int | None:
        """The experiment whose verdict has begun. None other may be judged until it is through."""
        return int(self._db.recall("research on trial") or 0) or None

    def set_on_trial(self, number: int | None) -> None:
        self._db.remember("research on trial", str(number or ""))

    def write(self, experiment: Experiment) -> None:
        sql = "INSERT OR REPLACE INTO experiments VALUES (?, ?)"
        self._db.run(sql, experiment.number, experiment.model_dump_json(exclude_defaults=True))

    def trial(self, attempt: int) -> Trial | None:
        stored = self._db.value("SELECT trial FROM trials WHERE attempt = ?", attempt)
        return Trial.model_validate_json(stored) if stored else None

    def add_trial(self, attempt: int, trial: Trial, *, tree: str, patch: str) -> None:
        self._db.insert("trials", attempt=attempt, tree=tree, patch=patch, trial=trial.model_dump_json())

    def measured(self, attempt: int) -> Measured | None:
        trial = self.trial(attempt)
        return trial.measured if trial else None

    def repeated(self, *, tree: str, patch: str) -> Experiment | None:
        """The first experiment that measured these files, or that lost with this diff."""
        sql = """SELECT trial FROM trials WHERE tree = ?
                 OR patch = ? AND json_extract(trial, '$.experiment.status') != 'keep' ORDER BY attempt"""
        stored = self._db.value(sql, tree, patch)
        return Trial.model_validate_json(stored).experiment if stored else None

    def reading(self, series: str, place: int) -> Reading | None:
        sql = f"SELECT {', '.join(Reading._fields)} FROM measurements WHERE series = ? AND place = ?"
        return next((Reading(*row) for row in self._db.rows(sql, series, place)), None)

    def add_reading(self, reading: Reading, **columns: Any) -> None:
        self._db.insert("measurements", **reading._asdict(), **columns)

    def set_aside(self, series: str, place: int) -> None:
        """Keep a measurement on record, but let it decide nothing."""
        self._db.run("UPDATE measurements SET place = NULL WHERE series = ? AND place = ?", series, place)

    def spent(self) -> Spent:
        """By all runs of the tag."""
        totals = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in Spent.model_fields)
        return Spent(**self._db.rows(f"SELECT {totals} FROM budgets")[0])

    def measurements(self) -> int:
        return int(self._db.value("SELECT count(*) FROM measurements WHERE series NOT LIKE 'holdout%'"))
