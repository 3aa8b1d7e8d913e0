"""Confirms red's findings. A finding counts only once signoff has reproduced it."""

import re

from signoff._core.commands import paths_named, scripts_run
from signoff._core.files import is_code, is_test
from signoff._core.results import Result
from signoff._core.text import one_line
from signoff._harden.checks.missing_test import missed_knockouts
from signoff._harden.records import CycleRecord, FlawRecord, Reproducer, is_duplicate
from signoff._harden.reproducers import Unconfirmed, require_failure, validate_and_rename
from signoff._harden.settings import covers
from signoff._harden.store import HardenStore
from signoff._step.context import RunContext

_LEAST_SECONDS = 0.25
"""A speed flaw's workload must take at least this long to be timed."""
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".rb", ".sh")
_READS_OUTPUT = re.compile(r"[|`>]|\$\(")


def confirm(run: RunContext, cycle: CycleRecord) -> None:
    journal, records = run.journal, HardenStore(run.journal)
    for flaw in (flaw for flaw in records.flaws(cycle.number) if flaw.state == "reported"):
        run.monitor.stage(f"confirming {flaw.id}")
        judged = [other for other in records.flaws(cycle.number) if other.state != "reported"]
        if any(is_duplicate(flaw, other) for other in judged):
            with journal.transaction():
                records.forget(flaw)
                cycle = records.put_cycle(cycle._with(duplicates=cycle.duplicates + 1))
            continue
        taken = {other.reproducer.path for other in judged if other.reproducer and other.state == "confirmed"}
        try:
            _require_valid_location(run, flaw, cycle.base)
            if flaw.reproducer:
                flaw = flaw._with(
                    reproducer=validate_and_rename(flaw.reproducer, {*run.store.entries(cycle.base), *taken})
                )
            flaw = flaw._with(state="confirmed", evidence=evidence_for(run, flaw, cycle.base))
        except Unconfirmed as reason:
            flaw = flaw._with(state="unconfirmed", reason=one_line(str(reason), 400))
        with journal.transaction():
            records.put(flaw)
            journal.log(
                "flaw",
                f"{flaw.id} at {flaw.path}:{flaw.line} is {flaw.state}: {flaw.evidence or flaw.reason}",
            )
    records.put_cycle(cycle._with(stage="coordinate"))


def evidence_for(run: RunContext, flaw: FlawRecord, commit: str) -> str:
    """Describe the evidence for the flaw in this commit. Raises Unconfirmed if there is none."""
    if flaw.kind == "test":
        for knockout, _ in missed_knockouts(
            run.runner, commit, run.settings(commit).suite, flaw.path, flaw.line
        ):
            return f"no test notices when {knockout.what} at line {knockout.line} is knocked out"
        raise Unconfirmed("there is no knock-out at that place that the suite misses")
    if (reproducer := flaw.reproducer) is None:
        raise Unconfirmed("it has no reproducer")
    with_reproducer = run.store.with_files(commit, {reproducer.path: reproducer.content})
    result = run.runner.run(with_reproducer, reproducer.command)
    if result.outcome == "error":
        raise Unconfirmed(f"its reproducer shows nothing: {result.summary}")
    if flaw.kind == "speed":
        return _speed_evidence(result)
    require_failure(reproducer, result)
    if _fails_anyway(run, reproducer, commit, result):
        raise Unconfirmed("its command fails without the reproducer too")
    if flaw.state == "reported" and run.runner.run_uncached(with_reproducer, reproducer.command).passed:
        raise Unconfirmed("its reproducer failed once, and then passed")
    return f"its reproducer fails: {result.summary}"


def _require_valid_location(run: RunContext, flaw: FlawRecord, commit: str) -> None:
    entry = run.store.entries(commit).get(flaw.path)
    if entry is None:
        raise Unconfirmed("there is no such file")
    if not 1 <= flaw.line <= run.store.text(entry).removesuffix("\n").count("\n") + 1:
        raise Unconfirmed("the file has no such line")
    if not covers(run.config.harden, flaw.path):
        raise Unconfirmed("`include` and `exclude` leave the file out")
    if flaw.kind == "test" and (is_test(flaw.path) or not is_code(flaw.path)):
        raise Unconfirmed("a missing test must name the product code that lacks it")


def _fails_anyway(run: RunContext, reproducer: Reproducer, commit: str, result: Result) -> bool:
    """Whether the command also fails without the reproducer.

    This is not tried if the test report shows a failed test in the reproducer's file.
    """
    path, command = reproducer.path, reproducer.command
    if any(
        test.outcome == "failed" and test.file and path.endswith(test.file) for test in result.tests or ()
    ):
        return False
    if path not in paths_named(command):
        without = run.runner.run(commit, command)
        return result.failing <= without.failing if result.failing else not without.passed
    if path in scripts_run(command) and path.endswith(_SCRIPTS) and not _READS_OUTPUT.search(command):
        return bool(run.runner.run(run.store.with_files(commit, {path: ""}), command).exit)
    return False


def _speed_evidence(result: Result) -> str:
    if not result.passed:
        raise Unconfirmed(f"its workload does not pass: {result.summary}")
    if result.seconds < _LEAST_SECONDS:
        raise Unconfirmed(f"its workload takes {result.seconds:.2f} s, which is too short to time")
    return f"its workload takes {result.seconds:.2f} s"
