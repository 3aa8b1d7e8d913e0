"""Detects changes that an agent made outside its clone. Without a sandbox they cannot be prevented."""

import json
from typing import NoReturn

from signoff._core.errors import Halt
from signoff._host.environment import Environment
from signoff._journal import Journal
from signoff._journal.calls import Call


def fingerprints(environment: Environment, journal: Journal) -> dict[str, str]:
    """Return fingerprints of what no call may change. Empty if a sandbox protects it."""
    if environment.sandbox.is_on:
        return {}
    return environment.repo.fingerprints() | {"the journal": journal.attempts.fingerprint()}


def changes_during(call: Call, environment: Environment, journal: Journal) -> str:
    """Return the names of the protected things that changed during the call, or "" if none did."""
    before, after = json.loads(call.seal), fingerprints(environment, journal)
    changed = [name for name in before if after.get(name, before[name]) != before[name]]
    branch = f"the branch {environment.repo.branch}"
    return ", ".join(
        name
        for name in changed
        if name != branch or not _moved_only_by_shipping(before[name], after[name], environment, journal)
    )


def _moved_only_by_shipping(old: str, new: str, environment: Environment, journal: Journal) -> bool:
    """Whether the branch moved only by commits that other jobs shipped."""
    git = environment.repo.git
    if not new or (old and not git.contains(new, old)):
        return False
    added = git("rev-list", "--first-parent", new, *([f"^{old}"] if old else [])).split()
    return all(map(journal.attempts.receipt_of, added))


def stop_for_tampering(breach: str, call: Call, journal: Journal) -> NoReturn:
    """Reopen the tasks that are marked finished without evidence, then stop the run."""
    journal.board.reopen_without_evidence()
    raise Halt(
        "error",
        f"{breach} changed while the {call.role} ran without a sandbox. Its work was thrown "
        "away. Look at what changed (`signoff verify` checks the branch) before you run again",
    )
