"""Reads the files that users name."""

import io
import os
import stat
from pathlib import Path

from signoff._core.errors import UsageError

MAX_FILE_BYTES = 1 << 30
_MAX_STREAM_BYTES = 64 << 20


def read_bytes(path: Path) -> bytes:
    """Read a file, or a pipe that something writes to. What would never end is refused."""
    try:
        # A blocking open would wait for ever on a named pipe that has no writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            status = os.fstat(file.fileno())
            limit = MAX_FILE_BYTES if stat.S_ISREG(status.st_mode) else _MAX_STREAM_BYTES
            data = b"" if status.st_size > limit else file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if max(len(data), status.st_size) > limit:
        raise UsageError(f"cannot read {path}: it is larger than {limit >> 20:,} MB, or has no end")
    if stat.S_ISFIFO(status.st_mode) and not data and not path.is_relative_to("/dev"):
        raise UsageError(f"cannot read {path}: it is a pipe that nothing writes to")
    return data


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from error
