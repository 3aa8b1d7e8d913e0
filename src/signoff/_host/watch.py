"""Hearing from the kernel what was done in a clone, so that a clone which was left alone needs no walk.

Where inotify is missing, full or in any doubt, the answer is "unknown", and the caller looks at every file.
"""

import os
import stat
import struct
import sys
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path

# Bits of inotify(7).
_WRITTEN = 0x2 | 0x4 | 0x8 | 0x100  # MODIFY, ATTRIB, CLOSE_WRITE, CREATE
_GONE = 0x40 | 0x80 | 0x200 | 0x400 | 0x800  # MOVED_FROM, MOVED_TO, DELETE, DELETE_SELF, MOVE_SELF
_ONLY_A_REAL_FOLDER = 0x1000000 | 0x2000000
_OVERFLOW, _ENDED = 0x4000, 0x8000
_EVENT = struct.Struct("iIII")
_MOST_PATHS, _MOST_TOUCHED = 100, 1000
_SHARE = 4
"""Of the watches that a user may have, three quarters are left to editors and agents."""

_lock = threading.Lock()
_watches: dict[Path, "Watch"] = {}


class Watch:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state: object = None
        """What the owner knew of the files at the last restart."""
        self._written: set[str] | None = None
        self._touched = {""}

    def restart(self, folders: Iterable[str]) -> None:
        """Watch these folders too, and take the present state as the one that nothing was done to."""
        with _lock:
            if kernel := _inotify():
                kernel.read()
                self._written = set() if all(kernel.add(self, folder) for folder in folders) else None
                self._touched = {""} if self._written is None else set()

    def written(self, *, clear: bool = False) -> set[str] | None:
        """The files that were made or written in place since then. None if more than that may have happened.

        A write through a hard link is reported under that name alone. So a name that is gone again, or a file
        that has two, leaves it unknown what changed.
        """
        with _lock:
            if self._written is not None and (kernel := _inotify()):
                kernel.read()
            if self._written is None:
                return None
            paths = self._written
            self._written = set() if clear else paths.copy()
        try:
            found = [(self.root / path).lstat() for path in paths]
        except OSError:
            return None
        return paths if all(stat.S_ISREG(file.st_mode) and file.st_nlink == 1 for file in found) else None

    def take_touched(self) -> set[str]:
        """The files and folders that anything happened to or in. Until the next restart, that is the root."""
        with _lock:
            if kernel := _inotify():
                kernel.read()
            paths, self._touched = self._touched, {""}
        return paths

    def invalidate(self) -> None:
        self._written, self._touched = None, {""}

    def hear(self, path: str, event: int) -> None:
        self._touched.add(path.rstrip("/") if len(self._touched) < _MOST_TOUCHED else "")
        if self._written is None or event & ~_WRITTEN or len(self._written) >= _MOST_PATHS:
            self._written = None
        else:
            self._written.add(path)


def watch_of(root: Path) -> Watch:
    return _watches.setdefault(root, Watch(root))


class _Inotify:
    """One inotify instance serves every clone, since a user may have only a few."""

    def __init__(self) -> None:
        import ctypes

        self._most = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // _SHARE
        self._libc = ctypes.CDLL(None)
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError("no inotify instance is left")
        self._folders: dict[int, tuple[Watch, str]] = {}

    def add(self, watch: Watch, folder: str) -> bool:
        path, events = (
            os.fsencode(f"{watch.root}/{folder}".rstrip("/")),
            _WRITTEN | _GONE | _ONLY_A_REAL_FOLDER,
        )
        if len(self._folders) >= self._most:
            return False
        if (number := self._libc.inotify_add_watch(self._descriptor, path, events)) < 0:
            return False
        self._folders[number] = (watch, folder)
        return True

    def read(self) -> None:
        """Hand out the events so far."""
        while True:
            try:
                data, at = os.read(self._descriptor, 1 << 16), 0
            except BlockingIOError:
                return
            while at < len(data):
                number, event, _, size = _EVENT.unpack_from(data, at)
                at += _EVENT.size + size
                self._hand_out(number, event, os.fsdecode(data[at - size : at].rstrip(b"\0")))

    def _hand_out(self, number: int, event: int, name: str) -> None:
        if event & _OVERFLOW:
            for watch in _watches.copy().values():
                watch.invalidate()
        elif number in self._folders:
            watch, folder = self._folders.pop(number) if event & _ENDED else self._folders[number]
            watch.hear(f"{folder}/{name}" if folder else name, event)


@cache
def _inotify() -> _Inotify | None:
    try:
        return _Inotify() if sys.platform == "linux" else None
    except OSError:
        return None


def _start_anew() -> None:
    """A fork that read the same instance would take events away from its parent."""
    global _lock
    _lock = threading.Lock()
    _inotify.cache_clear()
    for watch in _watches.values():
        watch.invalidate()


os.register_at_fork(after_in_child=_start_anew)
