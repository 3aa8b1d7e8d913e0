"""Short lessons for later prompts. An agent's lesson refers to a finding; a user's does not."""

import re

from signoff._core.errors import UsageError
from signoff._core.records import Lesson
from signoff._core.text import one_line
from signoff._journal.database import Database, record

MAX_LESSONS = 50
MAX_LESSON = 300
"""The most characters in one lesson."""
_MAX_PER_PROMPT = 5
_STOP_WORDS = frozenset("that this with from have must when then than them they will into test tests".split())


def _keywords(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower())) - _STOP_WORDS


def _checked(text: str) -> str:
    if not one_line(text) or len(text) > MAX_LESSON:
        raise UsageError(f"a lesson must have 1 to {MAX_LESSON} characters")
    return one_line(text, MAX_LESSON)


class Lessons:
    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self) -> list[Lesson]:
        return [record(Lesson, row) for row in self._db.rows("SELECT * FROM lessons ORDER BY id")]

    def add(self, text: str, finding: int | None = None) -> None:
        """Add a lesson. At the limit, drop the oldest one that an agent wrote, never one of the user's."""
        text = _checked(text)
        with self._db.transaction():
            lessons = self.all()
            if any(lesson.text == text for lesson in lessons):
                return
            if len(lessons) >= MAX_LESSONS:
                oldest = next((lesson for lesson in lessons if lesson.finding), None)
                if oldest is None:
                    raise UsageError(f"there are {MAX_LESSONS} lessons already; drop one first")
                self.drop(oldest.id)
            task = self._db.value("SELECT task FROM findings WHERE id = ?", finding)
            self._db.insert("lessons", text=text, finding=finding, task=task)
            self._db.log("lesson", f"lesson: {text}", task)

    def edit(self, id: int, text: str) -> None:
        self._change(id, "UPDATE lessons SET text = ?2 WHERE id = ?1", _checked(text))

    def drop(self, id: int) -> None:
        self._change(id, "DELETE FROM lessons WHERE id = ?")

    def _change(self, id: int, sql: str, *values: str) -> None:
        if id not in {lesson.id for lesson in self.all()}:
            raise UsageError(f"there is no lesson {id}")
        self._db.run(sql, id, *values)

    def relevant(self, subject: str, task: str | None) -> list[str]:
        """Pick lessons for a prompt: the user's and the task's, then those closest to `subject` in words."""
        words = _keywords(subject)
        scored = [
            (
                len(words & _keywords(lesson.text)) + 100 * (not lesson.finding or lesson.task == task),
                lesson.id,
                lesson.text,
            )
            for lesson in self.all()
        ]
        return [text for score, _, text in sorted(scored, reverse=True)[:_MAX_PER_PROMPT] if score]
