"""Red looks for flaws. How it found them and the fixes it suggests are not stored or passed on."""

import itertools
import re
from functools import partial

from signoff._agents.role_client import NoUsableReply
from signoff._core.errors import Halt
from signoff._core.text import digest, one_line
from signoff._harden.mutations import first_function
from signoff._harden.records import CycleRecord, FlawRecord, Reproducer, is_duplicate
from signoff._harden.replies import RedFinding, RedReply, ReproducerDraft
from signoff._harden.scrub import MAX_PROSE, Scrubber, without_comments
from signoff._harden.store import HardenStore
from signoff._harden.targets import bounds_in_words, line_now
from signoff._harden.tasks import cycles_before_series
from signoff._step.context import RunContext
from signoff._step.dispatch import Job, dispatch

_MOST_KNOWN = 60
"""The most known flaws that red's prompt lists."""
_FIRST_TESTS = 3
"""The most missing tests that signoff reports itself in a project with no passing test."""


def search(run: RunContext, cycle: CycleRecord) -> None:
    records = HardenStore(run.journal)
    bases = {earlier.number: earlier.base for earlier in records.cycles()}
    known = [flaw for flaw in records.flaws() if not flaw.discarded]
    reports = _ask_all(run, cycle, known)
    if cycle.tests_first and not any(report.kind == "test" for report in reports):
        reports += _first_tests(run, cycle)
    named = {_project_path(run, report.path) for report in reports}
    retried = [flaw for flaw in known if _should_retry(run, flaw)]
    new = [
        flaw._with(
            id=f"f{records.next_number() + index}",
            cycle=cycle.number,
            line=line_now(run, flaw, then=bases[flaw.cycle], now=cycle.base),
            state="reported",
            evidence="",
            reason="",
        )
        for index, flaw in enumerate(retried)
    ]
    known_now = [
        flaw._with(line=line_now(run, flaw, then=bases[flaw.cycle], now=cycle.base))
        if flaw.path in named
        else flaw
        for flaw in known
    ]
    for report in reports:
        flaw = _flaw(run, cycle, report, f"f{records.next_number() + len(new)}")
        # Two new reports are compared only once the first is confirmed: it may turn out to be wrong.
        if not any(is_duplicate(flaw, old) for old in known_now):
            new.append(flaw)
    with run.journal.transaction():
        for flaw in new:
            records.put(flaw)
        for flaw in retried:
            records.forget(flaw)
        records.put_cycle(cycle._with(stage="confirm", duplicates=len(retried) + len(reports) - len(new)))


def _should_retry(run: RunContext, flaw: FlawRecord) -> bool:
    """Whether `harden.retry` applies: the flaw was skipped before the current series of cycles."""
    return run.config.harden.retry and flaw.state == "skipped" and flaw.cycle <= cycles_before_series(run)


def _ask_all(run: RunContext, cycle: CycleRecord, known: list[FlawRecord]) -> list[RedFinding]:
    """Ask one red agent for each share of the area. The reports are returned in the order of the shares."""
    files, found = iter(cycle.area), dict[int, list[RedFinding]]()

    def ask(number: int, area: tuple[str, ...]) -> None:
        found[number] = _ask(run, cycle, known, area, f"red:{cycle.number}{f'.{number}' if number else ''}")

    if len(cycle.shares) > 1:
        # Let an earlier run's calls finish. Otherwise the first new call would end them as orphans.
        run.roles.caller.await_open_calls()
    jobs = (
        Job(f"red {number}", partial(ask, number, tuple(itertools.islice(files, share))))
        for number, share in enumerate(cycle.shares or [len(cycle.area)])
    )
    dispatch(run, lambda busy: next(jobs, None))
    return [report for number in sorted(found) for report in found[number]]


def _ask(
    run: RunContext, cycle: CycleRecord, known: list[FlawRecord], area: tuple[str, ...], key: str
) -> list[RedFinding]:
    variables = {
        "intent": "",
        "area": area,
        "bounds": bounds_in_words(run.config.harden),
        "tests_first": cycle.tests_first,
        "suite": run.settings(cycle.base).suite,
        "known": sorted(known, key=lambda flaw: flaw.path in area)[-_MOST_KNOWN:],
    }
    try:
        return run.roles.ask(
            "red",
            "red",
            key,
            variables=variables,
            answer=RedReply,
            accept=lambda reports, _: list(reports.findings),
            commit=cycle.base,
        )
    except NoUsableReply as error:
        raise Halt("error", str(error)) from error


def _first_tests(run: RunContext, cycle: CycleRecord) -> list[RedFinding]:
    """Report missing tests if no test passes at all, whatever red has found."""
    store, suite = run.store, run.settings(cycle.base).suite
    if suite and run.runner.run(cycle.base, suite).passing:
        return []
    reports = []
    for path in cycle.area:
        source = store.text(store.entries(cycle.base)[path])
        if line := first_function(path, source):
            what = "No test runs this code."
            reports.append(
                RedFinding(kind="test", path=path, line=line, what=what, impact="It can break unnoticed.")
            )
        if len(reports) == _FIRST_TESTS:
            break
    return reports


def _project_path(run: RunContext, path: str) -> str:
    return run.runner.environment.relative_to_clone(path.strip())


def _portable_reproducer(run: RunContext, script: ReproducerDraft) -> Reproducer:
    """The reproducer with the path of red's clone replaced by `.`, since it will run somewhere else."""
    red = run.runner.environment.workspace("red")
    clone_pattern = rf"{re.escape(str(red.folder))}(-\d+)?/{re.escape(str(red.tree.relative_to(red.folder)))}"
    content, command = (re.sub(clone_pattern, ".", text) for text in (script.content, script.command))
    return Reproducer(path=_project_path(run, script.path), content=content, command=command)


def _flaw(run: RunContext, cycle: CycleRecord, report: RedFinding, id: str) -> FlawRecord:
    path = _project_path(run, report.path)
    given = (
        _portable_reproducer(run, report.reproducer) if report.reproducer and report.kind != "test" else None
    )
    source = run.store.text(run.store.entries(cycle.base).get(path))
    private = "\n".join(text[: MAX_PROSE * 10] for text in (report.method, report.fix))
    scrubber = Scrubber(
        private, f"{path}\n{source}", without_comments(given.path, given.content) if given else ""
    )
    return FlawRecord(
        id=id,
        cycle=cycle.number,
        kind=report.kind,
        severity=report.severity,
        path=path if source else one_line(path, 300),
        line=report.line,
        what=scrubber.prose(report.what[: MAX_PROSE * 10]) or "The code is wrong at this place.",
        impact=scrubber.prose(report.impact[: MAX_PROSE * 10]),
        reproducer=given
        and given._with(
            content=scrubber.code(given.path, given.content), command=scrubber.code(".sh", given.command)
        ),
        fingerprint=digest(f"{given.command}\n{given.content}") if given else "",
    )
