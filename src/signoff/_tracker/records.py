"""What `watch` remembers of each issue, in `watch.db`. The work itself is in the journal of its branch."""

from pathlib import Path

from pydantic import Field

from signoff._core.errors import UsageError
from signoff._core.model import Frozen
from signoff._core.records import Spent
from signoff._journal.database import Sqlite
from signoff._tracker.apis.interface import Pull

_MIGRATIONS = (
    "CREATE TABLE issues (number INTEGER PRIMARY KEY, record TEXT NOT NULL);\n"
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
)


class Watched(Frozen):
    number: int
    title: str
    url: str
    branch: str = ""
    """Empty until someone with write access has labelled the issue."""
    labelling: int | None = None
    """The id of the event that the intent was last read for."""
    is_from_outside: bool = False
    """True if its author has no write access."""
    paused: str = ""
    """Why no work is done on it, if so."""
    read: float | None = None
    """The issue's time of update, when it was last read in full."""
    pull: Pull | None = None
    pull_read: float | None = None
    pushed_at: float = 0
    comment: int | None = None
    shown_request: str = ""
    """The request that the comment shows, and that a reply is for."""
    written: dict[str, str] = Field(default_factory=dict)
    """A hash of what was last written to each place on the tracker."""
    ci_problem: str = ""
    """Why the results of CI could not be read the last time, if so."""
    is_put_away: bool = False
    """True once its pull request has ended, that is said on the issue, and its clones are freed."""
    spent: Spent = Spent()
    spent_before: Spent = Spent()
    """The part of `spent` that belongs to earlier shared budgets."""

    @property
    def has_ended(self) -> bool:
        return bool(self.pull and self.pull.state != "open")


class Records:
    def __init__(self, folder: Path, repository: str) -> None:
        self._db = Sqlite(folder / "watch.db", _MIGRATIONS, "the record of watched issues")
        rows = self._db.rows("SELECT record FROM issues ORDER BY number")
        self.all = {issue.number: issue for issue in (Watched.model_validate_json(text) for (text,) in rows)}
        if self.all and (known := self.get_meta("repository")) != repository.lower():
            raise UsageError(f"this clone has watched the issues of {known}; use another for {repository}")
        self.set_meta("repository", repository.lower())

    def save(self, issue: Watched) -> Watched:
        if self.all.get(issue.number) != issue:
            self._db.run("INSERT OR REPLACE INTO issues VALUES (?, ?)", issue.number, issue.model_dump_json())
            self.all[issue.number] = issue
        return issue

    def get_meta(self, key: str) -> str | None:
        value: str | None = self._db.value("SELECT value FROM meta WHERE key = ?", key)
        return value

    def set_meta(self, key: str, value: str) -> None:
        self._db.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)

    def close(self) -> None:
        self._db.close()
