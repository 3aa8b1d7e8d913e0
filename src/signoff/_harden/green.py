"""Green fixes the confirmed flaws, with one task for each.

The agent is told what is wrong, where, and the impact. It never sees the reproducer.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from signoff._agents.replies import Claim
from signoff._checks import STANDARD_CHECKS, checks_where, prove
from signoff._checks.check_runner import CheckRunner
from signoff._checks.context import Check, CheckContext
from signoff._core.contract import Contract, Criterion, locked_files
from signoff._core.records import Attempt, Finding, Task
from signoff._core.text import one_line
from signoff._harden.checks import missing_test, speed
from signoff._harden.confirming import evidence_for
from signoff._harden.records import CycleRecord, FlawRecord, Reproducer, next_fix, ranked
from signoff._harden.reproducers import Unconfirmed, validate_and_rename
from signoff._harden.store import HardenStore
from signoff._harden.targets import bounds_in_words, line_now, suite_for
from signoff._harden.tasks import (
    AUTHOR,
    PATH_CHECKS,
    awaits_approval,
    belongs_in_candidate,
    halt_if_stop_requested,
    run_task,
    suite_criterion,
    within_bounds,
)
from signoff._step.context import RunContext
from signoff._step.dispatch import Job, dispatch
from signoff._step.options import StepOptions

_VERBS = {"bug": "Fix", "security": "Secure", "speed": "Speed up", "test": "Test"}
_CHECKS_THAT_RUN_TESTS = checks_where(lambda guard: guard.reads == "project tests")
_CHECKS_THAT_RUN_NOTHING = (*PATH_CHECKS, "bounds", "executor", "approval", "rebase")
_FAILED_TOGETHER = "it passed by itself, and failed together with a fix that has shipped since"


def fix(run: RunContext, cycle: CycleRecord) -> None:
    """Fix the cycle's confirmed flaws, up to `jobs` at a time.

    After a request to stop, or once a fix awaits approval, no new fix starts. Running fixes finish.
    """
    records = HardenStore(run.journal)
    confirmed = [flaw for flaw in records.flaws(cycle.number) if flaw.state == "confirmed"]
    left, begun = ranked(confirmed, tests_first=cycle.tests_first), list[FlawRecord]()

    def awaiting_approval(busy: frozenset[str]) -> list[str]:
        open_now = {flaw.id for flaw in records.flaws(cycle.number) if flaw.state == "confirmed"}
        return [flaw.id for flaw in begun if flaw.id in open_now - busy]

    def next_job(busy: frozenset[str]) -> Job | None:
        if not left or awaiting_approval(busy) or run.monitor.stop_requested():
            return None
        flaw = next_fix(left, [flaw for flaw in begun if flaw.id in busy], tests_first=cycle.tests_first)
        if flaw is None:
            return None
        left.remove(flaw)
        begun.append(flaw)
        return Job(flaw.id, partial(_fix_one, run, cycle, flaw))

    dispatch(run, next_job)
    for id in awaiting_approval(frozenset()):
        raise awaits_approval(run, id)
    if left:
        halt_if_stop_requested(run)
    records.put_cycle(cycle._with(stage="refactor"))


def _fix_one(run: RunContext, cycle: CycleRecord, flaw: FlawRecord) -> None:
    records, tip = HardenStore(run.journal), run.store.tip()
    if not run.journal.board.find(flaw.id):
        run.monitor.stage(f"confirming {flaw.id} again")
        try:
            flaw = flaw._with(reproducer=_reproducer_with_free_name(run, flaw, tip))
            at_tip = _located_in(run, cycle, flaw, tip)
            if tip != cycle.base:
                evidence_for(run, at_tip, tip)
        except Unconfirmed as reason:
            records.put(flaw._with(state="skipped", reason=f"after the earlier fixes, {reason}"))
            return
        contract = _contract(run, at_tip, tip)
        with run.journal.transaction():
            records.put(flaw)
            run.journal.board.add(contract, author=AUTHOR, id=flaw.id)
    task = run_task(run, flaw.id, _step_options(run, cycle, flaw))
    if task.status != "waiting":
        records.put(flaw._with(state="fixed" if task.status == "done" else "skipped", reason=task.reason))


def _located_in(run: RunContext, cycle: CycleRecord, flaw: FlawRecord, commit: str) -> FlawRecord:
    """The flaw, with its line number updated to `commit`."""
    return flaw._with(line=line_now(run, flaw, then=cycle.base, now=commit))


def _reproducer_with_free_name(run: RunContext, flaw: FlawRecord, tip: str) -> Reproducer | None:
    """The reproducer, renamed if an earlier fix has taken its file name."""
    others = (
        o for o in HardenStore(run.journal).flaws(flaw.cycle) if o.id != flaw.id and o.state == "confirmed"
    )
    reserved = {other.reproducer.path for other in others if other.reproducer}
    return flaw.reproducer and validate_and_rename(flaw.reproducer, {*run.store.entries(tip), *reserved})


def _description(flaw: FlawRecord) -> str:
    """The flaw's description. Green learns nothing else from red."""
    return f"Where: {flaw.path}:{flaw.line}\nWhat: {flaw.what}\nImpact: {flaw.impact or 'not stated'}"


def _contract(run: RunContext, flaw: FlawRecord, tip: str) -> Contract:
    if reproducer := flaw.reproducer:
        criterion = Criterion(
            text="The workload gives the same results"
            if flaw.kind == "speed"
            else "The regression test passes",
            command=reproducer.command,
            files={reproducer.path: reproducer.content},
        )
    else:
        criterion = suite_criterion(
            run, suite_for(run, tip, flaw.path), "New tests cover this code, and pass"
        )
    return Contract(
        title=one_line(f"{_VERBS[flaw.kind]} {flaw.path}: {flaw.what}", 100),
        problem=_description(flaw),
        criteria=(criterion,),
        non_goals=(
            "Any change that this finding does not need",
            "A test that asserts behaviour which the project's docs, names and callers do not call for",
        ),
        keep_green=flaw.kind in ("speed", "test"),
    )


def _checks(run: RunContext, cycle: CycleRecord, flaw: FlawRecord) -> dict[str, Check]:
    def closes_gap(context: CheckContext) -> Iterable[Finding]:
        return missing_test.gap_check(flaw.path, _located_in(run, cycle, flaw, context.base).line)(context)

    settings = run.config.harden
    checks = PATH_CHECKS | {"bounds": within_bounds(run, limit_lines=True)} | STANDARD_CHECKS
    # The reproducer is kept from green by `hides_tests`, but listed in the receipt. So no check is hidden.
    del checks["hidden"]
    if flaw.kind == "speed":
        checks["speed"] = speed.faster_by(settings.min_speedup)
    if flaw.kind == "test":
        del checks["flaky"]
        checks |= {"gap": closes_gap, "flaky": STANDARD_CHECKS["flaky"]}
    return checks


def _step_options(run: RunContext, cycle: CycleRecord, flaw: FlawRecord) -> StepOptions:
    def brief(task: Task, attempt: Attempt) -> dict[str, Any]:
        return {
            "finding": _description(_located_in(run, cycle, flaw, attempt.base)),
            "kind": flaw.kind,
            "settings": run.config.harden,
            "bounds": bounds_in_words(run.config.harden),
            "suite": suite_for(run, attempt.base, flaw.path),
            "findings": _feedback(run, task),
        }

    return StepOptions(
        "green",
        brief,
        _checks(run, cycle, flaw),
        resume_after=frozenset(),
        hides_tests=True,
        batched=False,  # The cycle's end may roll back to any commit, so each must pass the suite by itself.
        keeps_edit=belongs_in_candidate,
    )


def _feedback(run: RunContext, task: Task) -> list[Finding]:
    """Why the last attempt failed, without any output that could reveal the reproducer."""
    journal, contract = run.journal, run.journal.board.contract(task)
    for last in [attempt for attempt in journal.attempts.of(task.id) if attempt.stage == "failed"][-1:]:
        failed = [f for f in journal.attempts.latest_of_attempt(last.id) if f.outcome != "pass"]
        if not locked_files(contract) or all(f.check in _CHECKS_THAT_RUN_NOTHING for f in failed):
            return failed
        if failed[0].check == "together":
            return [Finding(check="together", outcome="fail", summary=_FAILED_TOGETHER)]
        if failed[0].check in _CHECKS_THAT_RUN_TESTS and (shown := _without_reproducer(run, contract, last)):
            return shown
        summary = f'it failed the "{failed[0].check}" check, whose details could give the reproducer away'
        return [Finding(check=failed[0].check, outcome="fail", summary=summary)]
    return []


def _without_reproducer(run: RunContext, contract: Contract, attempt: Attempt) -> list[Finding]:
    """Rerun the attempt's tests without the reproducer, and return the failures.

    They run in a checkout and a cache that never held a reproducer.
    """
    assert attempt.candidate
    bare = run.store.with_changes(attempt.candidate, dict.fromkeys(locked_files(contract)))
    isolated = replace(run, runner=CheckRunner(run.runner.environment, "feedback"))
    context = isolated.check_context(
        contract._with(criteria=()), attempt.base, bare, claimed=Claim.read(attempt.claim).commands
    )
    prove(context, _CHECKS_THAT_RUN_TESTS)
    return [finding for finding in context.findings if finding.outcome != "pass"]
