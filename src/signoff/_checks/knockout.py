"""Knock-out: disable the code piece by piece. If the checks never fail, they prove nothing."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from signoff._checks import red
from signoff._checks.context import CheckContext, RedGreenRun, caveat
from signoff._checks.mutations import Knockout, emptied_bodies, removed_statements, swapped_operators
from signoff._checks.pieces import (
    Effects,
    Piece,
    are_meaningful,
    are_vacuous,
    effect_of,
    time_limit,
    try_pieces,
)
from signoff._checks.red import needing_keep_green, new_test_text, newly_skipped, suites_for_new_tests
from signoff._checks.reuse import on_base, on_candidate
from signoff._core.contract import Criterion, criteria_with_commands
from signoff._core.files import is_code, is_prose
from signoff._core.parts import suites_of
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import summarize_list
from signoff._host.store import FILE

_MAX_FILES = 300
_MAX_NAMED_FIRST = 15
"""Many files define a `get` or a `main`. Those must leave time for the rest of the likeliest file."""
_SECONDS_BEFORE_THE_AUDIT = 5
"""What only informs may take this long, or half as long as the suites. The rest runs beside the audit."""


class AuditIsOver(Exception):
    """Ends a run that is not worth holding up the task for."""


def check(context: CheckContext) -> Iterator[Finding]:
    if context.contract.keep_green or any(
        found.check == "red" and found.caveat for found in context.findings
    ):
        return
    if context.red_green_runs:
        yield from _knock_out_change(context)
    elif context.change.only_tests and new_test_text(context) and not context.change.base_is_empty:
        yield from _knock_out_tested_code(context)


def _knock_out_change(context: CheckContext) -> Iterator[Finding]:
    deadline = time.monotonic() + context.settings.knockout_seconds
    effects, complete = try_pieces(context, deadline, _patience(context))
    if complete and _prove_nothing(context, effects) and not context.is_ahead and _widen(context):
        effects, complete = try_pieces(
            context, deadline := time.monotonic() + context.settings.knockout_seconds
        )
    if not effects:
        return
    noticed = [piece for piece, effect in effects if effect != "survived"]
    tally = f"the tests that prove the task noticed {len(noticed)} of {len(effects)} knock-outs"
    if complete and _prove_nothing(context, effects):
        tests_are_vacuous = are_vacuous(context, effects)
        cause = "the tests that prove the task still pass with every changed function emptied"
        summary = f"{cause if tests_are_vacuous else tally}, so they prove nothing"
        summary += ". Add a test that asserts what the new code does"
        found = Finding(check="knock-out", outcome="fail", summary=summary)
        yield found if tests_are_vacuous else needing_keep_green(context, found)
        return
    survivors = [piece for piece, effect in effects if effect == "survived" and not is_prose(piece.path)]
    summary = tally + _describe_survivors(context, survivors, deadline)
    if not complete and context.may_defer and are_meaningful(effects) and time.monotonic() < deadline:
        context.unfinished.add("knock-out")
        summary, complete = f"{summary}; more pieces are being tried", True
    yield Finding(check="knock-out", outcome="pass", summary=summary)
    if not complete:
        yield caveat("knock-out", f"knock-out ran out of time after {len(effects)} pieces")


def _patience(context: CheckContext) -> float:
    records = (context.runner.record_of(context.base, suite) for suite in suites_of(context.settings))
    usual = sum(record.seconds for record in records if record)
    return max(_SECONDS_BEFORE_THE_AUDIT, usual / 2) if context.may_defer else math.inf


def _prove_nothing(context: CheckContext, effects: Effects) -> bool:
    return bool(effects) and (
        are_vacuous(context, effects) or all(effect == "survived" for _, effect in effects)
    )


def _widen(context: CheckContext) -> bool:
    """Take in the unedited tests that fail without the change too. Returns False if there are none."""
    if not any(run.compared for run in context.red_green_runs):
        return False
    wider = red.red_green_runs(context, narrow=False)
    if sum(len(run.tests) for run in wider) <= sum(len(run.tests) for run in context.red_green_runs):
        return False
    for run in wider:
        _choose_selection(context, run)
    context.red_green_runs = wider
    return True


def _choose_selection(context: CheckContext, red_green: RedGreenRun) -> None:
    """For tests that the flaky guard has not seen: they may need others to run first."""
    green = context.green_commit(red_green)
    while red_green.selections[0] and not red_green.passes_in(context.run_again(red_green, green)):
        del red_green.selections[0]


def _describe_survivors(context: CheckContext, survivors: list[Piece], deadline: float) -> str:
    """Returns the part of the summary about the pieces whose knock-out went unnoticed.

    Only the tests that turned green have run so far. The task's other tests may need these pieces, so they
    are run here while time remains.
    """
    criteria = [criterion for criterion, _ in criteria_with_commands(context.contract)]
    if survivors and criteria and not context.is_ahead:
        seconds = len(survivors) * sum(_green(context, criterion).seconds for criterion in criteria)
        if context.may_defer and seconds > _SECONDS_BEFORE_THE_AUDIT:
            context.unfinished.add("knock-out")
            criteria = []
    unneeded, unknown = [], []
    for piece in survivors:
        try:
            if not criteria or context.is_ahead or time.monotonic() > deadline:
                unknown.append(piece.name)
            elif all(_passes_without(context, criterion, piece) for criterion in criteria):
                unneeded.append(piece.name)
        except AuditIsOver:
            unknown.append(piece.name)
    parts = (
        [f"the task's checks, run in full, still pass without {summarize_list(unneeded, 12)}"]
        if unneeded
        else []
    )
    parts += [f"they missed {summarize_list(unknown, 12)}, where no other test was tried"] if unknown else []
    return "".join(f"; {part}" for part in parts)


def _green(context: CheckContext, criterion: Criterion) -> Result:
    return context.run(
        context.with_old_tests(criterion) if criterion.hidden else context.candidate, criterion
    )


def _passes_without(context: CheckContext, criterion: Criterion, piece: Piece) -> bool:
    """Raises AuditIsOver if it runs beside an audit that ends first."""
    assert criterion.command
    green, runner = _green(context, criterion), context.runner

    def on_poll() -> None:
        runner.environment.on_poll()
        if context.audit_is_over():
            raise AuditIsOver

    on_poll()
    commit = context.with_old_tests(criterion) if criterion.hidden else context.candidate
    broken = runner.store.with_changes(commit, {piece.path: piece.entry})
    result = runner.with_poll(on_poll).run(
        broken, criterion.command, hidden=criterion.hidden, seconds=time_limit(green)
    )
    return result.passed and not result.not_passing(green.passing)


def _knock_out_tested_code(context: CheckContext) -> Iterator[Finding]:
    """For a task that only adds tests: they must fail when the code that they test is broken."""
    store, deadline = context.runner.store, time.monotonic() + context.settings.knockout_seconds
    red_green_runs, tried = new_tests(context), 0
    for path, knockout in _targets(context) if red_green_runs else ():
        if time.monotonic() > deadline:
            break
        tried += 1
        entry = store.write(knockout.text, store.entries(context.candidate)[path].mode)
        for red_green in red_green_runs:
            if effect_of(context, [red_green], path, entry) == "failed":
                context.red_green_runs = [red_green]
                piece = f"{knockout.what} at {path}:{knockout.line}"
                summary = f"the executor's new tests fail when {piece} is knocked out"
                criterion = red_green.criterion and red_green.criterion.id
                yield Finding(
                    check="red",
                    outcome="pass",
                    summary=summary,
                    criterion=criterion,
                    command=red_green.command,
                    written_by="executor",
                    tests=tuple(sorted(red_green.tests)),
                )
                return
    why = (
        f"no new one noticed any of {tried} knock-outs of the code"
        if red_green_runs
        else _why_none_ran(context)
    )
    summary = f"the attempt changes only tests, and {why}, so it proves nothing"
    yield needing_keep_green(context, Finding(check="knock-out", outcome="fail", summary=summary))


def _why_none_ran(context: CheckContext) -> str:
    skipped = newly_skipped(context)
    return (
        f"the new ones were skipped ({summarize_list(skipped)})" if skipped else "no new test ran and passed"
    )


def new_tests(context: CheckContext) -> list[RedGreenRun]:
    """Returns a RedGreenRun for each command with new passing tests. Its `red` only lists the old tests."""
    suites = suites_for_new_tests(context)
    known = [test for suite in suites for test in on_base(context, suite).tests or ()]
    commands: list[tuple[Criterion | None, str]] = [*criteria_with_commands(context.contract, hidden=False)]
    red_green_runs = []
    for criterion, command in commands or [(None, suite) for suite in suites]:
        green, before = on_candidate(context, command), on_base(context, command)
        old = tuple(test._replace(outcome="passed") for test in (*(before.tests or ()), *known))
        red_green = RedGreenRun(criterion, command, Result(exit=0, tests=old), green, by_executor=True)
        if red_green.tests or (green.tests is None and not before.passed):
            red_green_runs.append(red_green)
            _choose_selection(context, red_green)
    return red_green_runs


def _targets(context: CheckContext) -> Iterator[tuple[str, Knockout]]:
    """Yields knock-outs of the product, starting with the functions of any file that the new tests name."""
    store, entries = context.runner.store, context.runner.store.entries(context.candidate)
    words = set(re.findall(r"\w+", new_test_text(context)))
    paths = [
        p
        for p, entry in entries.items()
        if is_code(p) and not context.change.is_test_or_support(p) and entry.mode[:3] == FILE[:3]
    ]
    paths = sorted(paths, key=lambda path: -len(words & set(re.findall(r"\w+", path))))[:_MAX_FILES]
    sources = {path: store.text(entries[path]) for path in paths}
    defined = {
        path: set(re.findall(r"(?:def|function|func|fn|const|class) (\w+)", text))
        for path, text in sources.items()
    }
    paths.sort(key=lambda path: -len(words & defined[path]))

    def is_named(knockout: Knockout) -> bool:
        return knockout.what.rpartition(" ")[2] in words

    def named_bodies(path: str, code: str) -> Iterable[Knockout]:
        return filter(is_named, emptied_bodies(path, code))

    def all_of(path: str, code: str) -> Iterable[Knockout]:
        bodies = sorted(emptied_bodies(path, code), key=is_named, reverse=True)
        return chain(bodies, swapped_operators(code), removed_statements(path, code))

    def in_every_file(
        knockouts_of: Callable[[str, str], Iterable[Knockout]],
    ) -> Iterator[tuple[str, Knockout]]:
        for path in paths:
            code, *inline_tests = sources[path].partition("#[cfg(test)]")
            for knockout in knockouts_of(path, code):
                yield path, knockout._replace(text="".join([knockout.text, *inline_tests]))

    first = list(islice(in_every_file(named_bodies), _MAX_NAMED_FIRST))
    yield from first
    yield from (target for target in in_every_file(all_of) if target not in first)
