"""Tells the applications' file changes from the agent's, when no sandbox keeps the agent from the files.

The two take turns: each is suspended while the other runs. A change in the agent's turn is the agent's.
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
        """The agent has the first turn."""
        self._tree, self._apps = tree, apps
        # The paths that changed in the agent's turns.
        self.foreign: set[str] = set()
        self._start_agent_turn()

    def _start_agent_turn(self) -> None:
        self._suspended_apps = _suspend(self._apps)
        self._files_at_turn_start = _fingerprints(self._tree)

    @contextlib.contextmanager
    def apps_turn(self, agent: Processes) -> Iterator[None]:
        """The applications' turn: they run inside this block, while the agent is suspended."""
        suspended_agent, now = _suspend(agent), _fingerprints(self._tree)
        self.foreign |= {path for path, _ in now ^ self._files_at_turn_start}
        _resume(self._suspended_apps)
        try:
            yield
        finally:
            self._start_agent_turn()
            _resume(suspended_agent)


def _suspend(processes: Processes) -> set[psutil.Process]:
    stopped: set[psutil.Process] = set()
    while more := set(processes()) - stopped:
        for process in more:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        stopped |= more
        # Let a write that has already begun finish.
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
                info = os.lstat(path)
                found.add((os.path.relpath(path, tree), (info.st_ino, info.st_size, info.st_ctime_ns)))
    return found
