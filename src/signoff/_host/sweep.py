"""Removing from a clone what git's own reset would pass over, or come too late for."""

import os
import posixpath
import stat
from collections.abc import Set
from pathlib import Path

from signoff._core.files import name_of
from signoff._host.folders import is_direct, remove
from signoff._host.listing import Listing

_OBEYED = (".git", ".gitattributes")
_READ_AND_WRITE = stat.S_IRUSR | stat.S_IWUSR
_KNOWN_TO_GIT = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def sweep(root: Path, files: Listing, touched: Set[str]) -> None:
    """Look at these paths and into tracked folders below them. The root is the empty string.

    A stirred file goes too, since git judges by its size and times, which may not have moved.
    """
    tracked = files.folders()
    waiting = [p for p in touched if not p or (posixpath.dirname(p) in tracked and is_direct(root, root / p))]
    for path in waiting:
        try:
            mode = (root / path).lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if path in tracked and stat.S_ISDIR(mode):
            if ~mode & stat.S_IRWXU:
                raise PermissionError(f"{root / path} was locked")
            for entry in list(os.scandir(root / path)):
                if entry.name in _OBEYED or not entry.is_file(follow_symlinks=False):
                    waiting.append(posixpath.join(path, entry.name))
                elif "" in touched and ~entry.stat().st_mode & _READ_AND_WRITE:
                    remove(Path(entry.path))  # git records no such mode, and would leave the file locked.
        elif stat.S_IFMT(mode) not in _KNOWN_TO_GIT or (
            path in touched if path in files else name_of(path) in _OBEYED
        ):
            remove(root / path)
