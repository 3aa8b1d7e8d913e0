"""`signoff watch --jobs 4` on 20 issues among 1,000: the pull requests, and the API requests that they cost.

The agents are scripted. The trackers are a real Gitea and the tests' mock of GitHub.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.kit import Lab, until
from tests.tracker import gitea
from tests.tracker.github import GitHub
from tests.tracker.team import Team

ISSUES, OTHER_ISSUES, JOBS, POLLS = 20, 980, 4, 5


def idle_polls(team):
    """The requests of each idle poll of a running `watch`, after its first."""
    team.lab.configure(tracker={"poll_seconds": 1})
    proxy = team.forge.proxy

    def starts():
        return [place for place, (request, _) in enumerate(proxy.requests) if "/issues?" in request.target]

    with team.lab.start("watch", "--json") as process:
        until(lambda: len(starts()) > POLLS + 1)
        process.terminate()
    first, last = starts()[1], starts()[POLLS + 1]
    proxy.requests = proxy.requests[first:last]
    return proxy.api_requests()


def measure(forge, folder):
    lab = Lab(folder)
    lab.commit({"README.md": "A project.\n"})
    team = Team(lab, forge)
    for number in range(OTHER_ISSUES):
        forge.open_issue(f"Another issue {number}")
    numbers = [team.labelled_issue(f"Feature {number}") for number in range(ISSUES)]
    started = time.monotonic()
    team.watch("--jobs", str(JOBS))
    seconds, busy = time.monotonic() - started, forge.proxy.api_requests()
    ready = [pull for pull in forge.pulls() if not pull["draft"]]
    calls = sum(len(team.roles(number)) for number in numbers)
    writes = sum(method != "GET" for method, _, _ in busy)
    print(
        f"{forge.kind}: {len(ready)} pull requests for {ISSUES} issues, {calls} agent calls, {seconds:.0f} s"
    )
    print(f"  for each issue: {len(busy) / ISSUES:.1f} requests, of which {writes / ISSUES:.1f} write")
    time.sleep(3)
    team.watch()  # This reads what signoff's own last writes have changed.
    forge.proxy.api_requests()
    team.watch()
    print(f"  an idle `watch --once`: {len(forge.proxy.api_requests())} requests")
    idle = idle_polls(team)
    unchanged = sum(status == 304 for _, _, status in idle)
    print(f"  an idle poll: {len(idle) / POLLS:.1f} requests, of which {unchanged / POLLS:.1f} get a 304")
    forge.proxy.close()
    return len(ready) == ISSUES and all(len(forge.comments(number)) == 1 for number in numbers)


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folders = [Path(scratch, name) for name in ("gitea", "github")]
        for folder in folders:
            folder.mkdir()
        server = gitea.Server(folders[0])
        try:
            forges = (gitea.Gitea(server), GitHub(folders[1]))
            results = [measure(forge, f"{scratch}/lab-{forge.kind}") for forge in forges]
        finally:
            server.close()
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
