"""Goals, and the messages that the user adds to an intent."""

from typing import Any

from signoff._core.records import Goal
from signoff._core.text import one_line
from signoff._journal.database import Database, record


def last_read_message(db: Database) -> int:
    """The id of the last read message that is about no task. Messages up to it were for earlier work."""
    return int(db.value("SELECT coalesce(max(id), 0) FROM messages WHERE read AND task IS NULL"))


class Goals:
    def __init__(self, db: Database) -> None:
        self._db = db

    def _select(self, where: str, *values: Any) -> list[Goal]:
        return [record(Goal, row) for row in self._db.rows(f"SELECT * FROM goals WHERE {where}", *values)]

    def all(self) -> list[Goal]:
        return self._select("1")

    def latest(self, limit: int) -> list[Goal]:
        return self._select("status != 'dropped' ORDER BY id DESC LIMIT ?", limit)

    def open(self) -> list[Goal]:
        return self._select("status NOT IN ('done', 'dropped')")

    def get(self, id: int) -> Goal:
        return self._select("id = ?", id)[0]

    def add(self, intent: str) -> bool:
        """Record a goal. Returns False if a goal that is not dropped has the same words already."""
        with self._db.transaction():
            if any(goal.intent.split() == intent.split() for goal in self.all() if goal.status != "dropped"):
                return False
            id = self._db.insert("goals", intent=intent, after_message=last_read_message(self._db))
            self._db.log("goal", f"goal {id}: {one_line(intent)}")
            return True

    def update(self, id: int, **columns: Any) -> None:
        if self.get(id).status != "dropped":
            self._db.update("goals", id, **columns)

    def drop(self, id: int) -> None:
        with self._db.transaction():
            self.update(id, status="dropped")
            self._db.run("UPDATE requests SET state = 'withdrawn' WHERE goal = ? AND state = 'open'", id)
            self._db.log("goal", f"goal {id} was dropped by the user")

    def last_phases(self) -> dict[int, int]:
        sql = "SELECT id, (SELECT coalesce(max(phase), 1) FROM tasks WHERE goal = goals.id) FROM goals"
        return dict(map(tuple, self._db.rows(f"{sql} WHERE status NOT IN ('done', 'dropped')")))

    def has_finished_task(self, id: int) -> bool:
        sql = "SELECT 1 FROM tasks WHERE goal = ? AND status IN ('done', 'already_done') LIMIT 1"
        return bool(self._db.value(sql, id))

    def tell(self, text: str, *, goal: int | None = None, task: str | None = None, by: str = "user") -> None:
        """Add a message to the intent of one goal or task or, if neither is given, of all open ones."""
        with self._db.transaction():
            self._db.insert("messages", text=text, goal=goal, task=task, read=bool(goal or task))
            self._db.run("UPDATE goals SET status = 'failed', failed_audits = 0 WHERE status = 'stuck'")
            self._db.log("message", f"the {by} says: {one_line(text)}", task)

    def messages(self, goal: int | None, task: str | None) -> list[str]:
        """The user's messages that apply to a goal or task. One about another task names that task."""
        sql = """SELECT text, task FROM messages WHERE goal = ?1 OR task = ?2
                 OR task IN (SELECT id FROM tasks WHERE goal = ?1)
                 OR goal IS NULL AND task IS NULL
                 AND (NOT read OR id > coalesce((SELECT after_message FROM goals WHERE id = ?1),
                                                (SELECT after_message FROM tasks WHERE id = ?2)))
                 ORDER BY id"""
        rows = self._db.rows(sql, goal, task)
        return [text if about in (None, task) else f"(about task {about}) {text}" for text, about in rows]

    def general_messages(self) -> list[str]:
        """The messages that were addressed to no particular goal or task."""
        rows = self._db.rows("SELECT text FROM messages WHERE goal IS NULL AND task IS NULL ORDER BY id")
        return [row["text"] for row in rows]

    def last_unread(self) -> int | None:
        id: int | None = self._db.value("SELECT max(id) FROM messages WHERE NOT read")
        return id

    def mark_read(self, upto: int) -> None:
        self._db.run("UPDATE messages SET read = 1 WHERE id <= ?", upto)
