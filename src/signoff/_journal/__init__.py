"""The journal: append-only events, and tables that change in the same transaction."""

from pathlib import Path

from signoff._journal.attempts import Attempts
from signoff._journal.board import Board
from signoff._journal.calls import Calls
from signoff._journal.database import Database
from signoff._journal.goals import Goals
from signoff._journal.imports import Imports
from signoff._journal.inbox import Inbox
from signoff._journal.leases import Leases
from signoff._journal.lessons import Lessons
from signoff._journal.runs import Runs


class Journal(Database):
    def __init__(self, path: Path | None) -> None:
        super().__init__(path)
        self.board = Board(self)
        self.goals = Goals(self)
        self.runs = Runs(self)
        self.attempts = Attempts(self)
        self.calls = Calls(self, self.runs)
        self.inbox = Inbox(self)
        self.lessons = Lessons(self)
        self.leases = Leases(self, self.board)
        self.imports = Imports(self)

    def has_typed_check(self, task: str) -> bool:
        """Whether the user gave this task a check directly, rather than in an imported task file."""
        return "user" in self.board.authors_of_commands(task).values() and not self.imports.is_imported(task)
