"""Replay a repository's commits as title-only tasks: how many ship with one executor call?

The executor applies the real diff, the manager grants what a finding asks for, and the auditor approves, so
every refusal is that of the code alone. A commit counts if it changes code, and if the suite, run without
signoff, passes before and after it. Dependencies come from `--setup`, or from REPO's `.venv` or
`node_modules`. This runs the repository's code, the plain suite outside any sandbox.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from itertools import islice
from pathlib import Path

from benchmarks import history_agent
from signoff._core.files import DEPENDENCY_FOLDERS, is_code, is_test
from tests.gates.scenario import warm_go
from tests.kit import Lab
from tests.slow.projects import REGISTRY_SETTINGS

TARGET = 0.98
CHECK_TARGET = 0.02
TOOLCHAINS = "node npm npx go cargo rustc rustdoc cc gcc as ld make uv".split()
SUITE_SECONDS = 600


def read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.history", description=__doc__)
    parser.add_argument("repo", type=Path, help="a clone, which is only read")
    parser.add_argument("--suite", required=True, help="the command that runs its tests")
    parser.add_argument("--setup", help="the command that installs its dependencies")
    parser.add_argument("--commits", type=int, default=25, help="how many to replay, newest first")
    parser.add_argument("--rev", default="HEAD", help="the newest commit to try")
    parser.add_argument("--with-tests", action="store_true", help="only commits that change a test file")
    parser.add_argument("--tool", action="append", default=[], help="a further program for PATH")
    parser.add_argument("--verify", action="store_true", help="also require `signoff verify` to pass")
    parser.add_argument("--check", action="store_true", help="judge each with `signoff check` instead")
    parser.add_argument("--keep", type=Path, help="a folder for the projects of commits that do not ship")
    options = parser.parse_args()
    options.repo = options.repo.resolve()
    probe = ["git", "-C", options.repo, "rev-parse", "--verify", "--quiet", f"{options.rev}^{{commit}}"]
    found = subprocess.run(probe, capture_output=True, text=True)
    if found.returncode:
        parser.error(f"{options.repo} is no git repository with a commit {options.rev}")
    options.rev = found.stdout.strip()
    return options


def clone(options, folder):
    lab = Lab(folder)
    lab.offer(*{*TOOLCHAINS, *options.tool} - {path.name for path in lab.bin.iterdir()})
    lab.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    lab.env |= {name: os.environ[name] for name in REGISTRY_SETTINGS if name in os.environ}
    lab.git("clone", "-q", "--no-checkout", str(options.repo), ".")
    for name in (name for name in DEPENDENCY_FOLDERS if (options.repo / name).is_dir()):
        (lab.root / name).symlink_to(options.repo / name)
        with (lab.root / ".git/info/exclude").open("a") as excluded:
            excluded.write(f"/{name}\n")
    return lab


def green_commits(options, lab):
    """Each commit that counts, with its parent, its subject and whether it changes a test file."""
    path = os.pathsep.join([f"{lab.root}/.venv/bin", f"{lab.root}/venv/bin", lab.env["PATH"]])

    @cache
    def is_green(commit):
        lab.git("checkout", "-q", "--force", "--detach", commit)
        lab.git("clean", "-qfd")
        command = f"({options.setup or 'true'}) && ({options.suite})"
        env = lab.env | {"PATH": path, "CI": "true", "PYTHONDONTWRITEBYTECODE": "1"}
        try:
            done = subprocess.run(
                ["bash", "-c", command], cwd=lab.root, env=env, capture_output=True, timeout=SUITE_SECONDS
            )
        except subprocess.TimeoutExpired:
            return False
        return done.returncode == 0

    for row in lab.git("log", "--no-merges", "--min-parents=1", "--format=%H %P %s", options.rev).split("\n"):
        commit, parent, subject = (row + "  ").split(" ", 2)
        paths = lab.git("diff", "--name-only", parent, commit).split("\n") if commit else []
        has_tests = any(map(is_test, paths))
        wanted = any(map(is_code, paths)) and (has_tests or not options.with_tests)
        if wanted and is_green(commit) and is_green(parent):
            yield commit, parent, subject.strip() or "Untitled", has_tests


def replay(options, lab, commit, parent, subject):
    """Why the commit did not ship with one executor call, if it did not."""
    lab.git("checkout", "-q", "-B", "main", parent)
    if (lab.root / "go.mod").exists():
        warm_go(lab)
    patch = lab.shared / "commit.patch"
    lab.git("diff", "--binary", "--no-renames", f"--output={patch}", parent, commit)
    agent = {"kind": "command", "command": [sys.executable, "-S", history_agent.__file__, str(patch)]}
    checks = {"suite": options.suite} | ({"setup": options.setup} if options.setup else {})
    lab.configure(agents={"replay": agent}, checks=checks)
    lab("task", "add", "--id", "real", "--", subject[:200])
    account = lab("run", "--rounds", "2", code=None, timeout=3600)
    if lab.statuses()["real"] != "done" or lab.roles().count("executor") != 1:
        reasons = [f"{f['check']}: {f['summary']}" for f in lab.refusals() if f["check"] != "executor"]
        return "\n".join(reasons) or account
    if differing := lab.git("diff", "--name-only", commit, "signoff/work"):
        return f"what shipped differs from the commit in {differing}"
    if options.verify and (verdict := lab("verify", code=None, timeout=3600)) and lab.code:
        return verdict
    return None


def granted(lab):
    ((stored,),) = lab.sql("SELECT contract FROM contracts ORDER BY version DESC LIMIT 1")
    return [name for name in ("may_change", "keep_green") if json.loads(stored).get(name)]


def check(options, lab, commit, parent):
    """The verdict of `signoff check`, with what it says is worse."""
    lab.git("checkout", "-q", "-B", "main", commit)
    if (lab.root / "go.mod").exists():
        warm_go(lab)
    setup = ("--setup", options.setup) if options.setup else ()
    lab(
        "check", commit, "--base", parent, "--suite", options.suite, *setup, "--json", code=None, timeout=3600
    )
    if not lab.out.strip():
        return "failed", [lab.err]
    review = json.loads(lab.out)
    return review["verdict"], [f"{one['path']} {one['text']}" for one in review["problems"]]


def check_all(options):
    tally = Counter()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        commits = green_commits(options, clone(options, f"{scratch}/plain"))
        for commit, parent, subject, _ in islice(commits, options.commits):
            lab = clone(options, f"{scratch}/{commit[:10]}")
            verdict, problems = check(options, lab, commit, parent)
            tally[verdict] += 1
            print(f"{commit[:10]}  {verdict:<8} {subject[:60]!r}", *problems, sep="\n    ", flush=True)
            shutil.rmtree(lab.folder, ignore_errors=True)
    print(f"\nOf {tally.total()} commits: {dict(tally)}; at most {CHECK_TARGET:.0%} may fail.")
    return int(not tally or tally["failed"] > CHECK_TARGET * tally.total())


def main():
    options, tally = read_options(), Counter()
    if options.check:
        return check_all(options)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        commits = green_commits(options, clone(options, f"{scratch}/plain"))
        for _, (commit, parent, subject, has_tests) in zip(range(options.commits), commits, strict=False):
            lab = clone(options, f"{scratch}/{commit[:10]}")
            problem = replay(options, lab, commit, parent, subject)
            grants, calls = granted(lab), len(lab.roles())
            tally.update(["all", *grants], tests=has_tests, shipped=not problem, calls=calls)
            outcome = "REFUSED" if problem else f"ships with {' and '.join(grants)}" if grants else "ships"
            print(f"{commit[:10]}  {outcome:<36} {calls} calls  {subject[:60]!r}", flush=True)
            for row in (problem or "").splitlines():
                print(f"    {row}", flush=True)
            if problem and options.keep:
                shutil.copytree(lab.root, options.keep / commit[:10], symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(lab.folder, ignore_errors=True)
    if not tally["all"]:
        print("No commit changes code and has a suite that passes before and after it.")
        return 2
    share = tally["shipped"] / tally["all"]
    print(
        f"\n{tally['shipped']} of {tally['all']} ship with one executor call "
        f"({share:.1%}; target {TARGET:.0%}). {tally['tests']} change a test file, "
        f"{tally['may_change']} needed "
        f"may_change and {tally['keep_green']} keep_green. {tally['calls']} agent calls in all."
    )
    return int(share < TARGET)


if __name__ == "__main__":
    sys.exit(main())
