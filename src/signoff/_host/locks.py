"""File locks. The kernel frees one when its last holder dies, so a held lock means a live process."""

import fcntl
import os
import time
from pathlib import Path


def acquire(path: Path, *, patience: float = 0, shared: bool = False) -> int | None:
    """Returns a descriptor that holds the lock until closed, or None after waiting `patience` seconds."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return None
            time.sleep(0.02)
        else:
            return descriptor


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    descriptor = acquire(path, shared=True)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None
