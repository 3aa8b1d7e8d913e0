"""python -m benchmarks.speed [PART]...: measure all parts, or those named. Exits 1 on a missed target."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.speed import commands, jobs, rounds
from benchmarks.speed.bed import say
from signoff._host.sandboxes.bubblewrap import bubblewrap_problem

PARTS = {
    **{f"files-{files}": partial(rounds.per_round, files) for files in rounds.TARGETS},
    "prompts": rounds.prompts,
    "commands": commands.commands,
}


def main(names):
    known = [*PARTS, "jobs"]
    if set(names) - set(known):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(known)}.")
    if problem := bubblewrap_problem():
        sys.exit(problem)
    names, held = names or known, []
    say(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f}. Every agent is scripted.")
    with ThreadPoolExecutor() as beside:
        # One job sleeps for eleven minutes, so the other parts use that time.
        one = beside.submit(jobs.run, 1) if "jobs" in names else None
        for name in (name for name in PARTS if name in names):
            held += PARTS[name]()
        if one:
            held += jobs.against(one.result)
    say(f"{sum(held)} of {len(held)} targets hold")
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
