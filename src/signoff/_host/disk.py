"""Tells when a disk is full. That is the machine's failure, and never an agent's."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from signoff._core.errors import SignoffError

_FULL_BYTES = 256 << 10
"""With less room than this, nothing can work."""
_LOW_BYTES = 1 << 30
"""With less room than this, a command that complains of a full disk is believed.

It may have deleted what it wrote. With more room, the words come from a test of that very error, or a trick.
"""
_FEW_INODES = 100
_NO_ROOM = re.compile(r"(?i)no space left|ENOSPC|disk is full|disk full|quota exceeded|not enough space")


def require_room(folders: Iterable[Path], complaint: str = "") -> None:
    """Raise SignoffError if the disk of one of the folders is full. `complaint` is a failure's output."""
    least = _LOW_BYTES if _NO_ROOM.search(complaint) else _FULL_BYTES
    for folder in filter(os.path.exists, folders):
        disk = os.statvfs(folder)
        free = disk.f_bavail * disk.f_frsize
        lacks_inodes = disk.f_files and disk.f_favail < _FEW_INODES
        if disk.f_blocks and (free < least or lacks_inodes):
            left = "can hold no more files" if lacks_inodes else f"has only {free / 1e6:,.1f} MB free"
            raise SignoffError(
                f"the disk is full. No space left for {folder}: its disk {left}. "
                "No attempt was counted for this. Make room, and run again"
            )
