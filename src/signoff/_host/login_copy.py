"""Keeps the copy of a login in an agent's home the same as the user's file. The job's runner calls it.

A refresh token works once. So a renewed one must reach the user's file, and every other call's copy, before
any of them sends the old one. The programs read their login again before they renew it.
"""

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from signoff._host.folders import read_regular, write_atomically

_MAX_LOGIN_BYTES = 1 << 20
_MIN_TOKEN_LENGTH = 20
_TOKEN_NAME = re.compile(r"(?i)(token|key|/refresh|/access)$")


def load(path: Path) -> dict[str, Any] | None:
    try:
        login = json.loads((read_regular(path, _MAX_LOGIN_BYTES) or b"").decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError):
        return None
    return login if isinstance(login, dict) else None


def tokens_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for item in value.values():
            yield from tokens_in(item)
    elif isinstance(value, str) and len(value) >= _MIN_TOKEN_LENGTH:
        yield value


def _places_of_tokens(value: Any, place: str = "") -> set[str]:
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in _places_of_tokens(item, f"{place}/{key}")}
    return {place} if value and isinstance(value, str) and _TOKEN_NAME.search(place) else set()


def _is_emptied(key: str, before: Any, after: Any) -> bool:
    """Claude Code empties its tokens when the server rejects them, which must not spread."""
    return not _places_of_tokens({key: before}) <= _places_of_tokens({key: after})


class LoginCopy:
    def __init__(self, original: str, copy: str, keys: Sequence[str]) -> None:
        """Makes the copy. If `keys` are given, it has only those entries."""
        self._original, self._keys = Path(original).resolve(), keys
        Path(copy).parent.mkdir(parents=True, exist_ok=True)
        self._copy = Path(copy).resolve()
        self._agreed = self._part_of(load(self._original) or {})
        """What both held when they were last the same."""
        self._stamps: list[object] = []
        write_atomically(
            self._copy, json.dumps(self._agreed).encode() if keys else self._original.read_bytes()
        )

    def _part_of(self, login: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in login.items() if key in self._keys or not self._keys}

    def synchronize(self) -> None:
        with contextlib.suppress(OSError):
            files = (self._original.stat(), self._copy.lstat())
            stamps: list[object] = [(file.st_ino, file.st_size, file.st_ctime_ns) for file in files]
            if stamps != self._stamps and self._copy.resolve() == self._copy:  # The agent may plant a link.
                with _locked(self._original.parent):
                    self._merge()
                self._stamps = stamps

    def _merge(self) -> None:
        """Take each entry from the side that changed it. If both did, the user's wins, unless emptied."""
        users, agents = load(self._original), load(self._copy)
        if users is None or agents is None:
            return  # It is being written.
        renewed = {
            key: agents[key]
            for key, old in self._agreed.items()
            if agents.get(key, old) != old
            and not _is_emptied(key, old, agents[key])
            and key in users
            and (users[key] == old or _is_emptied(key, old, users[key]))
        }
        if renewed:
            self._write_back(json.dumps(users | renewed, indent=2).encode())
        latest = self._part_of(users | renewed)
        newer = {
            key: value
            for key, value in latest.items()
            if value not in (self._agreed.get(key), agents.get(key))
            and not _is_emptied(key, self._agreed.get(key), value)
        }
        if newer:
            write_atomically(self._copy, json.dumps(agents | newer).encode())
        self._agreed |= newer | {key: value for key, value in latest.items() if value == agents.get(key)}

    def _write_back(self, login: bytes) -> None:
        try:
            write_atomically(self._original, login)
        except OSError:  # A file that is mounted into a container cannot be replaced.
            self._original.write_bytes(login)

    def finish(self) -> None:
        self._stamps = []
        self.synchronize()
        with contextlib.suppress(OSError):
            if self._copy.resolve() == self._copy:
                self._copy.unlink()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keeps the runners of other calls from writing the user's file at the same moment."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
