"""What commands gave on the trees that were proved last. One of those is likely to be the next base."""

import threading
from collections.abc import Hashable, Mapping

from signoff._core.results import Result

_MIN_TREES = _TREES_FOR_EACH_JOB = 3
_MAX_TESTS = 200_000


class RecordedRuns:
    """A command may read anything on the machine, so a result in here may be stale."""

    def __init__(self, jobs: int) -> None:
        self._max_trees = _MIN_TREES + _TREES_FOR_EACH_JOB * jobs
        self._by_tree: dict[str, dict[Hashable, Result]] = {}
        self._lock = threading.Lock()

    def of(self, tree: str) -> Mapping[Hashable, Result]:
        with self._lock:
            if tree in self._by_tree:
                self._by_tree[tree] = self._by_tree.pop(tree)
            return self._by_tree.get(tree, {})

    def keep(self, tree: str, results: Mapping[Hashable, Result]) -> None:
        with self._lock:
            is_new = tree not in self._by_tree
            self._by_tree.setdefault(tree, {}).update(results)
            while is_new and self._is_too_large():
                del self._by_tree[next(iter(self._by_tree))]

    def _is_too_large(self) -> bool:
        tests = (len(result.tests or ()) for runs in self._by_tree.values() for result in runs.values())
        return len(self._by_tree) > self._max_trees or (
            len(self._by_tree) > _MIN_TREES and sum(tests) > _MAX_TESTS
        )
