"""Without a sandbox, an agent can reach past its clone. What cannot be prevented is detected."""

import json
from typing import NoReturn

from signoff._core.errors import Halt
from signoff._host.environment import Environment
from signoff._journal import Journal
from signoff._journal.calls import Call


def fingerprints(environment: Environment, journal: Journal) -> dict[str, str]:
    """Fingerprints of what no call may change."""
    if environment.sandbox.confines:
        return {}
    return environment.repo.seal() | {"the journal": journal.attempts.seal()}


def breach_during(call: Call, environment: Environment, journal: Journal) -> str:
    """What has changed since the call began."""
    before, after = json.loads(call.seal), fingerprints(environment, journal)
    changed = [name for name in before if after.get(name, before[name]) != before[name]]
    branch = f"the branch {environment.repo.branch}"
    return ", ".join(
        name
        for name in changed
        if name != branch or not _shipped(before[name], after[name], environment, journal)
    )


def _shipped(old: str, new: str, environment: Environment, journal: Journal) -> bool:
    """Whether the branch moved only by what other jobs shipped."""
    git = environment.repo.git
    if not new or (old and not git.contains(new, old)):
        return False
    added = git("rev-list", "--first-parent", new, *([f"^{old}"] if old else [])).split()
    return all(map(journal.attempts.receipt_of, added))


def stop_for(breach: str, call: Call, journal: Journal) -> NoReturn:
    journal.board.reopen_unfounded()
    raise Halt(
        "error",
        f"{breach} changed while the {call.role} ran without a sandbox. Its work was thrown "
        "away. Look at what changed (`signoff verify` checks the branch) before you run again",
    )
