"""Keeps the runs of a proof that lacked only a permission, so that an agent's grant does not repeat them."""

import threading
from typing import NamedTuple

from signoff._checks.check_runner import CheckRunner
from signoff._core.records import Attempt
from signoff._journal.board import Board


class _Kept(NamedTuple):
    attempt: Attempt
    runner: CheckRunner


class KeptProofs:
    def __init__(self) -> None:
        self._by_task: dict[str, _Kept] = {}
        self._lock = threading.Lock()

    def keep(self, attempt: Attempt, runner: CheckRunner, *, limit: int) -> None:
        with self._lock:
            self._by_task[attempt.task] = _Kept(attempt, runner)
            while len(self._by_task) > limit:
                del self._by_task[next(iter(self._by_task))]

    def take(self, attempt: Attempt, board: Board) -> CheckRunner | None:
        """Nothing is reused after the user's decision, which may come days later, on a changed machine."""
        with self._lock:
            kept = self._by_task.pop(attempt.task, None)
        if not kept or kept.attempt.candidate != attempt.candidate:
            return None
        authors = {version.author for version in board.versions(attempt.task)[kept.attempt.version :]}
        return kept.runner if authors and "user" not in authors else None
