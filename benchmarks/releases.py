"""The work between two real releases, offered to signoff as one task: is it refused, and what do guards cost?

The auditor approves everything, so every refusal is that of the code alone. The packages and releases
were chosen before any was tried. Needs `uv` and PyPI.
"""

import ast
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from tests.slow.projects import Supplies, run

TARGET = 3
PYTEST = "python -m pytest -q"
TIMED_RUN = """
import collections, json, time, signoff

seconds, stage, since = collections.Counter(), "starting", time.monotonic()

def listen(update):
    global stage, since
    if isinstance(update, signoff.Progress):
        now = time.monotonic()
        seconds[stage] += now - since
        stage, since = update.stage, now

signoff.Project().run(rounds=1, listener=listen)
print(json.dumps(seconds))
"""


class Upgrade(NamedTuple):
    name: str
    old: str
    new: str
    source: str
    requirements: tuple[str, ...] = ()


UPGRADES = [
    Upgrade("jinja2", "3.1.4", "3.1.5", "src", ("markupsafe==3.0.2", "trio==0.27.0")),
    Upgrade(
        "marshmallow", "3.22.0", "3.23.0", "src", ("simplejson==3.19.3", "pytz==2024.2", "tzdata==2024.2")
    ),
    Upgrade("more-itertools", "10.4.0", "10.5.0", "more_itertools"),
]


def test_files(release):
    return {str(path.relative_to(release)): path.read_text() for path in release.glob("tests/**/*.py")}


def test_ids(path, source):
    def within(node, prefix):
        for child in node.body:
            if isinstance(child, ast.ClassDef):
                yield from within(child, f"{prefix}::{child.name}")
            elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef) and child.name.startswith("test"):
                yield f"{prefix}::{child.name}"

    return set(within(ast.parse(source), path))


class Trial:
    def __init__(self, supplies, upgrade):
        self.supplies, self.upgrade = supplies, upgrade
        self.release = supplies.release(upgrade.name, upgrade.new)
        old, new = test_files(supplies.release(upgrade.name, upgrade.old)), test_files(self.release)
        self.edited = sorted(path for path in old if old[path] != new.get(path))
        self.changed = sorted(path for path in new if "/test_" in path and new[path] != old.get(path))
        self.added = sorted(
            id
            for path in self.changed
            for id in test_ids(path, new[path]) - test_ids(path, old.get(path, ""))
        )

    def lab(self, version):
        folder = tempfile.mkdtemp(dir=self.supplies.folder)
        return self.supplies.library(folder, self.upgrade.name, version, *self.upgrade.requirements)

    def plain_seconds(self):
        """The faster of two runs of the new release's suite, so with its bytecode cached."""
        lab, times = self.lab(self.upgrade.new), []
        for _ in range(2):
            start = time.monotonic()
            subprocess.run(shlex.split(f".venv/bin/{PYTEST}"), cwd=lab.root, env=lab.env, capture_output=True)
            times.append(time.monotonic() - start)
        return min(times)

    def offer(self, selections, options=()):
        """Give the task one round. Return its status, the findings against it and each stage's seconds."""
        lab, folders = self.lab(self.upgrade.old), (self.upgrade.source, "tests")
        for folder in folders:
            shutil.copytree(self.release / folder, lab.shared / folder)
        work = f"rm -r {shlex.join(folders)} && cp -R {shlex.quote(str(lab.shared))}/. ."
        lab.script(executor=[{"run": work}])
        lab.configure(checks={"suite": PYTEST})
        checks = [f"--check={PYTEST} {shlex.join(selection)}" for selection in selections]
        lab("task", "add", "The next release", "--id=next", *checks, *options)
        timings = run(self.supplies.bin / "python", "-c", TIMED_RUN, cwd=lab.root, env=lab.env)
        return lab.statuses()["next"], lab.refusals(), json.loads(timings)


def show(label, status, refusals):
    print(f"  {label}: {'ships' if status == 'done' else 'refused' if refusals else status}", flush=True)
    for refusal in refusals:
        print(f"    {refusal['check']}: {refusal['summary']}")


def show_cost(stages, plain):
    """Print the guards' time against the plain suite's, and return the ratio."""
    guards = {
        name.removeprefix("checking: "): s for name, s in stages.items() if name.startswith("checking: ")
    }
    guards.pop("audit")
    knockout, total = guards.pop("knock-out"), sum(guards.values())
    ratio = total / plain
    verdict = "met" if ratio <= TARGET else "MISSED"
    print(f"  guards {total:.1f} s, plain suite {plain:.1f} s: {ratio:.1f}x (target {TARGET}x {verdict})")
    print(
        "    " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in guards.items() if seconds >= 0.05)
    )
    apart = {"knock-out": knockout, "baseline": stages["baseline"], "red gate": stages.get("red gate", 0)}
    print("  apart: " + ", ".join(f"{name} {s:.1f} s ({s / plain:.1f}x)" for name, s in apart.items()))
    return ratio


def remedies(trial, refusals):
    """The options that a user would add after reading the refusals."""
    said = " ".join(refusal["summary"] for refusal in refusals)
    keep_green = ["--keep-green"] if any(refusal["check"] == "red" for refusal in refusals) else []
    return [*keep_green, *(f"--may-change={path}" for path in trial.edited if path in said)]


def measure(trial):
    """Return whether the work shipped with no refusal, and the guards' ratio if it shipped at all."""
    selections, options, plain = [trial.changed], [], trial.plain_seconds()
    status, refusals, stages = trial.offer(selections)
    show(f"checked by the changed test files ({len(trial.changed)})", status, refusals)
    if status == "already_done":
        print("    red gate: those files pass as they are at the base, so nothing is dispatched")
        if trial.added:
            selections.append(trial.added)
            label = f"and by the new tests, named ({len(trial.added)})"
        else:
            options.append("--keep-green")
            label = "with --keep-green, since the release adds no test"
        status, refusals, stages = trial.offer(selections, options)
        show(label, status, refusals)
    unaided = status == "done"
    while status != "done":
        if not (more := [option for option in remedies(trial, refusals) if option not in options]):
            return False, None
        options += more
        status, refusals, stages = trial.offer(selections, options)
        show(f"with {' '.join(options)}", status, refusals)
    # Timed before and after, so that a busy moment of the machine cannot flatter the ratio.
    return unaided, show_cost(stages, min(plain, trial.plain_seconds()))


def main(names):
    results = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        supplies = Supplies(folder)
        for upgrade in UPGRADES:
            if not names or upgrade.name in names:
                print(f"\n{upgrade.name} {upgrade.old} to {upgrade.new}", flush=True)
                results.append(measure(Trial(supplies, upgrade)))
    ratios = [ratio for _, ratio in results if ratio is not None]
    print(f"\nshipped with no refusal: {sum(unaided for unaided, _ in results)} of {len(results)}")
    print(f"shipped in the end: {len(ratios)} of {len(results)}")
    print(
        f"guards within {TARGET}x of the suite: {sum(ratio <= TARGET for ratio in ratios)} of {len(ratios)}"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
