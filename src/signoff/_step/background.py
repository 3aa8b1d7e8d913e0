"""Running one of signoff's own commands in a process that outlives this one."""

import fcntl
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from signoff._core.errors import SignoffError
from signoff._host import locks
from signoff._step.project_state import ProjectState


def spawn(
    project: ProjectState, words: list[str], log: str | Path, stdin: str = ""
) -> "subprocess.Popen[bytes]":
    """Run one of signoff's commands in a process that outlives this one."""
    with (project.repo.state / log).open("wb") as output, tempfile.TemporaryFile() as stdin_file:
        stdin_file.write(stdin.encode())
        stdin_file.seek(0)
        fcntl.flock(output, fcntl.LOCK_SH)  # The process inherits the lock, and holds it while it lives.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "signoff", *words],
            cwd=project.repo.root,
            stdin=stdin_file,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def is_alive_after(project: ProjectState, log: str | Path, seconds: float) -> bool:
    """Whether a spawned process is still alive after a wait of up to so many seconds."""
    if not (project.repo.state / log).exists():
        return False
    lock = locks.acquire(project.repo.state / log, patience=seconds)
    if lock is not None:
        os.close(lock)
    return lock is None


def raise_logged(project: ProjectState, log: str | Path) -> None:
    """Raise the error that a spawned process wrote to its log, if any."""
    path = project.repo.state / log
    if path.exists() and (error := re.search(r"(?ms)^signoff: (.*)", path.read_text(errors="replace"))):
        raise SignoffError(error[1].strip())
