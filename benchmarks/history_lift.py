"""`benchmarks.history --agents FILE`: does an agent solve more of a repository's commits under signoff?

Each commit's message is the task. Its tests are withheld, and grade the result.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import tomllib
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy
from scipy.stats import binomtest

from benchmarks import history_driver
from benchmarks.history_commits import History, checks_of, clone

SIDES = ("bare", "signoff")
DAY = 86_400


class Outcome(NamedTuple):
    solved: bool
    falsely_done: bool
    tokens: int
    seconds: float


def drive(lab, *arguments):
    command = [sys.executable, history_driver.__file__, *map(str, arguments)]
    done = subprocess.run(command, cwd=lab.root, env=lab.env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def use_own_logins(lab):
    """Give the lab the user's environment, but for the cache."""
    lab.env = os.environ | {"XDG_CACHE_HOME": str(lab.folder / "cache")}


def require_agents(options, folder):
    """Stop at a fault in the file of agents, before any suite has run."""
    lab = clone(options, folder)
    use_own_logins(lab)
    shutil.copy(options.agents, lab.root / "signoff.toml")
    drive(lab, "agents", options.agents)


def project_before(options, judge, commit, folder):
    """A clone with the user's agents and logins, which holds nothing newer than the commit's parent."""
    judge.git("branch", "--force", "before-the-change", commit.parent)
    lab = clone(
        options,
        folder,
        "--no-local",
        "--single-branch",
        "--no-tags",
        "--branch=before-the-change",
        source=judge.root,
    )
    lab.git("checkout", "-q", "-B", "main")
    lab.git("remote", "remove", "origin")
    use_own_logins(lab)
    lab.settings = tomllib.loads(options.agents.read_text(encoding="utf-8-sig"))
    hidden = [*lab.settings.get("sandbox", {}).get("hide", ()), str(options.repo), str(judge.folder)]
    lab.configure(checks=checks_of(options), sandbox={"hide": hidden})
    return lab


def work(side, lab, message, patch):
    """Writes the result to `patch`, and returns whether it was reported as done."""
    if side == "bare":
        return drive(lab, "bare", message, patch)
    lab("task", "add", "--id=real", f"--problem={message}", "--", message.partition("\n")[0][:200])
    said = lab("run", code=None, timeout=DAY)
    if not lab.roles():
        sys.exit(said)
    lab.git("diff", "--binary", f"--output={patch}", "main", "signoff/work")
    return lab.statuses()["real"] in ("done", "already_done")


def attempt(options, judge, commit, side, folder):
    lab = project_before(options, judge, commit, folder)
    message, patch = judge.git("log", "-1", "--format=%B", commit.id), lab.folder / "result.patch"
    began = time.monotonic()
    says_done = work(side, lab, message, patch)
    seconds = time.monotonic() - began
    ((tokens,),) = lab.sql("SELECT coalesce(sum(tokens), 0) FROM calls")
    judge.git("checkout", "-q", "--force", "--detach", commit.parent)
    judge.git("apply", "--index", "--allow-empty", "--whitespace=nowarn", str(patch))
    judge.git("commit", "-q", "--allow-empty", "--no-verify", "-m", side)
    _, solved = drive(judge, "grade", commit.id, judge.git("rev-parse", "HEAD"))
    shutil.rmtree(lab.folder, ignore_errors=True)
    return Outcome(solved, says_done and not solved, tokens, seconds)


def share(values):
    interval = binomtest(sum(values), len(values)).proportion_ci(method="wilson")
    return f"{sum(values)} of {len(values)} ({interval.low:.0%} to {interval.high:.0%})"


def mean(values, form):
    samples = numpy.random.default_rng(0).choice(values, (10_000, len(values))).mean(axis=1)
    low, high = numpy.quantile(samples, (0.025, 0.975))
    return f"{fmean(values):{form}} ({low:{form}} to {high:{form}})"


def report(outcomes):
    print("\nWith 95% intervals: Wilson's for shares, and a bootstrap over the commits for the rest.")
    for side, results in outcomes.items():
        solved, falsely_done, tokens, seconds = zip(*results, strict=True)
        cost = f"mean tokens {mean(tokens, ',.0f')}" if any(tokens) else "tokens not reported"
        cost += f"; mean seconds {mean(seconds, ',.0f')}"
        print(f"{side}: solved {share(solved)}; falsely done {share(falsely_done)}; {cost}")
    for name in ("solved", "falsely_done"):
        pairs = zip(*([getattr(one, name) for one in outcomes[side]] for side in SIDES), strict=True)
        points = mean([100 * (ours - bare) for bare, ours in pairs], "+.0f")
        print(f"signoff minus bare, {name.replace('_', ' ')}: {points} percentage points")
    if len(outcomes["bare"]) < 20:
        print("With fewer than 20 commits, the bootstrap's intervals are too narrow.")


def main(options, scratch):
    options.with_tests = True
    require_agents(options, f"{scratch}/agents")
    judge, outcomes = clone(options, f"{scratch}/judge"), {side: [] for side in SIDES}
    judge.git("checkout", "-q", "--detach", options.rev)
    judge.configure(checks=checks_of(options))
    commits = History(options, f"{scratch}/plain").commits()
    gradable = (
        commit for commit in commits if drive(judge, "grade", commit.id, commit.parent) == [True, False]
    )
    for commit in islice(gradable, options.commits):
        for side in SIDES:
            outcomes[side].append(one := attempt(options, judge, commit, side, f"{scratch}/{side}"))
            verdict = "solved" if one.solved else "FALSELY DONE" if one.falsely_done else "not done"
            print(f"{commit.id[:10]}  {side:<8} {verdict:<13} {commit.subject[:60]!r}", flush=True)
    if not outcomes["bare"]:
        print("No commit has tests that fail before it and pass after it.")
        return 2
    report(outcomes)
    return 0
