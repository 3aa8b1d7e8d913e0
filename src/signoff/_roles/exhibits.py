"""The action logs behind an attempt, and how they reach its auditor: as files of the commit that it reads."""

import hashlib
from collections.abc import Iterator, Sequence

from signoff._core.desktop import FOLDER, LOG, actions_in
from signoff._core.records import Attempt
from signoff._host.folders import read_regular
from signoff._host.store import FILE, Entry, Store
from signoff._journal import Journal
from signoff._journal.calls import Call

EXHIBITS = ".signoff/desktop"
_LARGEST = 50_000_000


def desktop_calls(journal: Journal, attempt: Attempt) -> list[Call]:
    """The calls that had a desktop, of this attempt and of those whose work it carries on."""
    calls: list[Call] = []
    for earlier in reversed([other for other in journal.attempts.of(attempt.task) if other.id <= attempt.id]):
        calls[:0] = [c for c in journal.calls.tries(f"executor:{earlier.id}") if c.reply and c.reply.desktop]
        if earlier.start == earlier.base:
            break
    return calls


def with_exhibits(store: Store, commit: str, calls: Sequence[Call]) -> tuple[str, list[str]]:
    """The commit with the calls' logs and screenshots, and the paths of the logs."""
    if not calls:
        return commit, []
    planted = [
        path for path in store.entries(commit) if f"{path}/".startswith(f"{EXHIBITS}/") or path == ".signoff"
    ]
    files = {
        f"{EXHIBITS}/call-{call.id}/{name}": Entry(
            FILE, store.git("hash-object", "-w", "--stdin", stdin=data)
        )
        for call in calls
        for name, data in _intact(store, call)
    }
    return store.vary(commit, dict.fromkeys(planted) | files), [path for path in files if path.endswith(LOG)]


def _intact(store: Store, call: Call) -> Iterator[tuple[str, bytes]]:
    """The call's files that still have the hashes which were recorded."""
    assert call.reply and call.reply.desktop
    folder = store.repo.call_folder(call.id) / FOLDER
    log = read_regular(folder / LOG, _LARGEST) or b""
    if log and hashlib.sha256(log).hexdigest() == call.reply.desktop.log:
        yield LOG, log
        for name in {action.screen for action in actions_in(log) if action.screen}:
            png = read_regular(folder / name, _LARGEST) or b""
            if hashlib.sha256(png).hexdigest().startswith(name.removesuffix(".png")):
                yield name, png
