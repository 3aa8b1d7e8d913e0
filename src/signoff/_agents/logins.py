"""An agent's fresh home shares nothing with the user's but its login, and only that comes back."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from signoff._core.text import digest
from signoff._host.folders import is_direct, read_regular, write_atomically

_LARGEST = 1 << 20
_SHORTEST_TOKEN = 20


def _load(path: Path) -> dict[str, Any] | None:
    try:
        login = json.loads(read_regular(path, _LARGEST) or b"")
    except (ValueError, RecursionError):
        return None
    return login if isinstance(login, dict) else None


def copy_into(logins: Mapping[str, Path], home: Path) -> list[str]:
    """Copy the login files into the fresh home. Return a hash of each, for `take_back`."""
    for place, source in logins.items():
        if source.is_file():
            (home / place).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(home / place, source.read_bytes())
    return [digest(repr(_load(source.resolve()))) for source in logins.values()]


def copy_back(logins: Mapping[str, Path], home: Path, lent: list[str]) -> None:
    """Carry a refreshed token to the user's copy, unless that changed meanwhile or the file is no login."""
    for (place, source), before in zip(logins.items(), lent, strict=False):
        if not is_direct(home, home / place):
            continue
        original, refreshed = _load(source.resolve()), _load(home / place)
        untouched = digest(repr(original)) == before
        if (
            original
            and refreshed
            and untouched
            and refreshed != original
            and refreshed.keys() >= original.keys()
            # A program that is refused may blank its tokens, while another call holds the good ones.
            and len([*_strings(refreshed)]) >= len([*_strings(original)])
        ):
            write_atomically(source.resolve(), json.dumps(refreshed, indent=2).encode())
        if refreshed:
            (home / place).unlink()


def is_renewed(
    logins: Mapping[str, Path], since: float, is_lent: Callable[[], bool], on_poll: Callable[[], None]
) -> bool:
    """Whether a login is newer than `since`, after waiting for as long as another call may bring one back."""
    while files := [path for path in logins.values() if path.is_file()]:
        may_come = is_lent()
        if any(path.stat().st_mtime > since for path in files):
            return True
        if not may_come:
            break
        on_poll()
        time.sleep(0.2)
    return False


def tokens_in(logins: Mapping[str, Path]) -> set[str]:
    return {token for source in logins.values() for token in _strings(_load(source.resolve()))}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for item in value.values():
            yield from _strings(item)
    elif isinstance(value, str) and len(value) >= _SHORTEST_TOKEN:
        yield value
