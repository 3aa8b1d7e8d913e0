"""Copies the user's login files into an agent's temporary home, and refreshed tokens back.

Nothing else is shared between that home and the user's.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from signoff._core.text import digest
from signoff._host.folders import is_inside_without_links, read_regular, write_atomically

_MAX_LOGIN_BYTES = 1 << 20
_MIN_TOKEN_LENGTH = 20


def _load(path: Path) -> dict[str, Any] | None:
    try:
        login = json.loads(read_regular(path, _MAX_LOGIN_BYTES) or b"")
    except (ValueError, RecursionError):
        return None
    return login if isinstance(login, dict) else None


def copy_into(logins: Mapping[str, Path], home: Path) -> list[str]:
    """Copy the login files into the temporary home. Return a hash of each, for `copy_back`."""
    for relative_path, source in logins.items():
        if source.is_file():
            (home / relative_path).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(home / relative_path, source.read_bytes())
    return [digest(repr(_load(source.resolve()))) for source in logins.values()]


def copy_back(logins: Mapping[str, Path], home: Path, hashes: list[str]) -> None:
    """Write each refreshed login back to the user's file.

    Skips a login if the user's file has changed meanwhile, or if the agent's copy is not a valid login.
    """
    for (relative_path, source), before in zip(logins.items(), hashes, strict=False):
        if not is_inside_without_links(home, home / relative_path):
            continue
        original, refreshed = _load(source.resolve()), _load(home / relative_path)
        unchanged = digest(repr(original)) == before
        if (
            original
            and refreshed
            and unchanged
            and refreshed != original
            and refreshed.keys() >= original.keys()
            # A rejected CLI may blank its tokens while another call holds valid ones.
            and len([*_tokens(refreshed)]) >= len([*_tokens(original)])
        ):
            write_atomically(source.resolve(), json.dumps(refreshed, indent=2).encode())
        if refreshed:
            (home / relative_path).unlink()


def is_renewed(
    logins: Mapping[str, Path], since: float, is_in_use: Callable[[], bool], on_poll: Callable[[], None]
) -> bool:
    """Whether a login file changed after `since`. Waits while another call may still refresh one."""
    while files := [path for path in logins.values() if path.is_file()]:
        may_be_renewed = is_in_use()
        if any(path.stat().st_mtime > since for path in files):
            return True
        if not may_be_renewed:
            break
        on_poll()
        time.sleep(0.2)
    return False


def tokens_in(logins: Mapping[str, Path]) -> set[str]:
    return {token for source in logins.values() for token in _tokens(_load(source.resolve()))}


def _tokens(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for item in value.values():
            yield from _tokens(item)
    elif isinstance(value, str) and len(value) >= _MIN_TOKEN_LENGTH:
        yield value
