"""Reads git objects through one long-running `git cat-file`: starting git costs more than most reads."""

import contextlib
import os
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from signoff._host.git import Git

_MAX_PROCESSES = 8
"""A server opens a store per request, and Python may be slow to collect those, so the oldest are ended."""

_finalizers: deque[Callable[[], object]] = deque()


class Object(NamedTuple):
    id: str
    size: int
    content: bytes


class Objects:
    def __init__(self, git: Git) -> None:
        self._git, self._lock = git, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def find(self, name: str, *, content: bool = False) -> Object | None:
        """Returns None if the object is missing or git fails. A separate git command can then report why."""
        with self._lock:
            try:
                return self._ask(name, content)
            except BaseException as error:
                if self._process:  # Part of a response may be left in the pipe.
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
            _finalizers.append(weakref.finalize(self, _end, self._process))
            if len(_finalizers) > _MAX_PROCESSES:
                _finalizers.popleft()()
        requests, responses = self._process.stdin, self._process.stdout
        assert requests and responses
        requests.write(os.fsencode(f"{'contents' if content else 'info'} {name}\n"))
        requests.flush()
        if (header := responses.readline()).endswith(b" missing\n"):
            return None
        id, _, size = header.decode().split()
        data = responses.read(int(size)) if content else b""
        if content and responses.read(1) != b"\n":
            raise ValueError("the object was cut short")
        return Object(id, int(size), data)


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()
