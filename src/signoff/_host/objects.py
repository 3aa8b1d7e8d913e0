"""Reading git objects through one git that stays, since starting one costs more than most reads."""

import contextlib
import os
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from signoff._host.git import Git

_MOST_GITS = 8
"""A server opens a store for each request, and Python may take long to collect those."""

_enders: deque[Callable[[], object]] = deque()


class Object(NamedTuple):
    id: str
    size: int
    content: bytes


class Objects:
    def __init__(self, git: Git) -> None:
        self._git, self._lock = git, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def find(self, name: str, *, content: bool = False) -> Object | None:
        """None if there is no such object, or no answer. A git of its own can then say what is wrong."""
        with self._lock:
            try:
                return self._ask(name, content)
            except BaseException as error:
                if self._process:  # Half an answer may be left in the pipe.
                    _end(self._process)
                self._process = None
                if isinstance(error, OSError | ValueError):
                    return None
                raise

    def _ask(self, name: str, content: bool) -> Object | None:
        if "\n" in name:
            return None
        if self._process is None:
            self._process = self._git.start("cat-file", "--batch-command")
            _enders.append(weakref.finalize(self, _end, self._process))
            if len(_enders) > _MOST_GITS:
                _enders.popleft()()
        questions, answers = self._process.stdin, self._process.stdout
        assert questions and answers
        questions.write(os.fsencode(f"{'contents' if content else 'info'} {name}\n"))
        questions.flush()
        if (header := answers.readline()).endswith(b" missing\n"):
            return None
        id, _, size = header.decode().split()
        data = answers.read(int(size)) if content else b""
        if content and answers.read(1) != b"\n":
            raise ValueError("the object was cut short")
        return Object(id, int(size), data)


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()
