"""Before a reset, removes the files in a clone that git would miss, or would read before it resets them."""

import os
import posixpath
import stat
from collections.abc import Set
from pathlib import Path

from signoff._core.files import name_of
from signoff._host.folders import is_inside_without_links, remove
from signoff._host.listing import Listing

_READ_BY_GIT = (".git", ".gitattributes")
_READ_AND_WRITE = stat.S_IRUSR | stat.S_IWUSR
_KNOWN_TO_GIT = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def sweep(root: Path, files: Listing, touched: Set[str]) -> None:
    """Clean the `touched` paths and the tracked folders below them. The root is the empty string.

    A touched file is removed too, since git compares only its size and times, which may be unchanged.
    """
    tracked = files.folders
    queue = [
        p
        for p in touched
        if not p or (posixpath.dirname(p) in tracked and is_inside_without_links(root, root / p))
    ]
    for path in queue:
        try:
            mode = (root / path).lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue
        if path in tracked and stat.S_ISDIR(mode):
            if ~mode & stat.S_IRWXU:
                raise PermissionError(f"{root / path} was locked")
            for entry in list(os.scandir(root / path)):
                if entry.name in _READ_BY_GIT or not entry.is_file(follow_symlinks=False):
                    queue.append(posixpath.join(path, entry.name))
                elif "" in touched and ~entry.stat().st_mode & _READ_AND_WRITE:
                    # git does not track these permissions, so it would not restore them.
                    remove(Path(entry.path))
        elif stat.S_IFMT(mode) not in _KNOWN_TO_GIT or (
            path in touched if path in files else name_of(path) in _READ_BY_GIT
        ):
            remove(root / path)
