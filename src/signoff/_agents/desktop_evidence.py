"""Gives the auditor an attempt's desktop logs and screenshots, as files in the commit that it reads."""

import hashlib
from collections.abc import Sequence

from signoff._core.desktop import LOG, actions_in
from signoff._core.records import Attempt
from signoff._desktop.log import read_log_file
from signoff._host.store import Store
from signoff._journal import Journal
from signoff._journal.calls import Call

EVIDENCE_FOLDER = ".signoff/desktop"
_MAX_SCREENSHOTS = 500


def desktop_calls(journal: Journal, attempt: Attempt) -> list[Call]:
    """Return the calls that had a desktop, in this attempt and the earlier ones that it continues."""
    calls: list[Call] = []
    for earlier in reversed([other for other in journal.attempts.of(attempt.task) if other.id <= attempt.id]):
        calls[:0] = [
            c for c in journal.calls.with_key(f"executor:{earlier.id}") if c.reply and c.reply.desktop
        ]
        if earlier.start == earlier.base:
            break
    return calls


def with_desktop_evidence(store: Store, commit: str, calls: Sequence[Call]) -> tuple[str, list[str]]:
    """Return the commit with the calls' logs and newest screenshots added, and the logs' paths."""
    if not calls:
        return commit, []
    preexisting = [
        path
        for path in store.entries(commit)
        if f"{path}/".startswith(f"{EVIDENCE_FOLDER}/") or path == ".signoff"
    ]
    logs = {call.id: log for call in calls if (log := _intact_log(store, call))}
    files = {(id, LOG): log for id, log in logs.items()}
    screens = [(id, action.screen) for id, log in logs.items() for action in actions_in(log) if action.screen]
    for id, name in list(dict.fromkeys(reversed(screens)))[:_MAX_SCREENSHOTS]:
        png = read_log_file(store.repo.call_folder(id), name)
        if hashlib.sha256(png).hexdigest().startswith(name.removesuffix(".png")):
            files[id, name] = png
    added = {
        f"{EVIDENCE_FOLDER}/call-{id}/{name}": store.write(data.decode(errors="surrogateescape"))
        for (id, name), data in files.items()
    }
    return store.with_changes(commit, dict.fromkeys(preexisting) | added), [
        path for path in added if path.endswith(LOG)
    ]


def _intact_log(store: Store, call: Call) -> bytes:
    """Return the call's action log, or nothing if it does not match the recorded hash."""
    assert call.reply and call.reply.desktop
    log = read_log_file(store.repo.call_folder(call.id), LOG)
    return log if hashlib.sha256(log).hexdigest() == call.reply.desktop.log else b""
