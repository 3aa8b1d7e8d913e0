"""Without a sandbox, an agent can reach past its clone. What cannot be prevented is detected."""

import json
from typing import NoReturn

from signoff._core.errors import Halt
from signoff._host.site import Site
from signoff._journal import Journal
from signoff._journal.calls import Call


def seal(site: Site, journal: Journal) -> dict[str, str]:
    """Fingerprints of what no call may change."""
    if site.sandbox.confines:
        return {}
    return site.repo.seal() | {"the journal": journal.attempts.seal()}


def breach_during(call: Call, site: Site, journal: Journal) -> str:
    """What has changed since the call began."""
    before, after = json.loads(call.seal), seal(site, journal)
    return ", ".join(name for name in before if after.get(name, before[name]) != before[name])


def stop_for(breach: str, call: Call, journal: Journal) -> NoReturn:
    journal.board.reopen_unfounded()
    raise Halt(
        "error",
        f"{breach} changed while the {call.role} ran without a sandbox. Its work was thrown "
        "away. Look at what changed (`signoff verify` checks the branch) before you run again",
    )
