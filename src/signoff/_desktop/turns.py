"""Telling the applications' changes from the agent's where no sandbox keeps the agent from their files.

The two take turns: each is suspended while the other runs. What changes in the agent's turn is the agent's.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from signoff._core.files import DEPENDENCY_FOLDERS

Processes = Callable[[], list[psutil.Process]]


class Turns:
    def __init__(self, tree: Path, apps: Processes) -> None:
        """It starts with the agent's turn."""
        self._tree, self._apps = tree, apps
        self.foreign: set[str] = set()
        self._hand_over()

    def _hand_over(self) -> None:
        self._resting = _suspend(self._apps)
        self._left = _fingerprints(self._tree)

    @contextlib.contextmanager
    def of_the_apps(self, agent: Processes) -> Iterator[None]:
        waiting, now = _suspend(agent), _fingerprints(self._tree)
        self.foreign |= {path for path, _ in now ^ self._left}
        _resume(self._resting)
        try:
            yield
        finally:
            self._hand_over()
            _resume(waiting)


def _suspend(processes: Processes) -> set[psutil.Process]:
    stopped: set[psutil.Process] = set()
    while more := set(processes()) - stopped:
        for process in more:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        stopped |= more
        # A write that had begun is let finish.
        time.sleep(0.02)
    return stopped


def _resume(processes: set[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.resume()


def _fingerprints(tree: Path) -> set[tuple[str, tuple[int, ...]]]:
    found: set[tuple[str, tuple[int, ...]]] = set()
    for parent, folders, files in os.walk(tree):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        folders[:] = [name for name in folders if name != ".git" and name not in DEPENDENCY_FOLDERS]
        for path in (os.path.join(parent, name) for name in (*files, *links)):
            with contextlib.suppress(OSError):
                facts = os.lstat(path)
                found.add((os.path.relpath(path, tree), (facts.st_ino, facts.st_size, facts.st_ctime_ns)))
    return found
