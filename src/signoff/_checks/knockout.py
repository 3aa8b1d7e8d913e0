"""Knock-out: disable the code piece by piece. If the checks never fail, they prove nothing."""

import re
import time
from collections.abc import Iterator
from itertools import chain, starmap
from typing import Literal, NamedTuple

from signoff._checks.context import CheckContext, RedGreenRun, caveat
from signoff._checks.mutations import (
    Knockout,
    emptied_bodies,
    lines_of_new_functions,
    removed_statements,
    swapped_operators,
    undone_hunks,
)
from signoff._checks.red import needing_keep_green, new_test_text, suites_for_new_tests
from signoff._core.commands import only_inspects_files
from signoff._core.contract import Criterion, criteria_with_commands
from signoff._core.files import is_code, is_manifest, is_prose
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import summarize_list
from signoff._host.store import FILE, Entry

Effect = Literal["survived", "failed", "broke"]
"""How the checks reacted. "broke" means that a file no longer loads, which says little about a test."""

_MIN_SECONDS = 10
_MAX_FILES = 300


class Piece(NamedTuple):
    path: str
    entry: Entry | None
    knockout: Knockout

    @property
    def name(self) -> str:
        return f"{self.path}:{self.knockout.line} ({self.knockout.what})"


def check(context: CheckContext) -> Iterator[Finding]:
    if context.contract.keep_green or any(
        found.check == "red" and found.caveat for found in context.findings
    ):
        return
    if context.red_green_runs:
        yield from _knock_out_change(context)
    elif context.change.only_tests and new_test_text(context) and not context.change.base_is_empty:
        yield from _knock_out_tested_code(context)


def try_pieces(context: CheckContext, deadline: float) -> tuple[list[tuple[Piece, Effect]], bool]:
    """Returns how the tests that turned green react to each piece, and whether there was time for all."""
    effects: list[tuple[Piece, Effect]] = []
    for piece in starmap(Piece, _planned_knockouts(context)):
        if is_prose(piece.path) and any(effect != "survived" for _, effect in effects):
            continue
        if time.monotonic() > deadline:
            return effects, False
        effects.append((piece, effect_of(context, context.red_green_runs, piece.path, piece.entry)))
    return effects, True


def are_vacuous(context: CheckContext, effects: list[tuple[Piece, Effect]]) -> bool:
    """Whether the candidate's own tests notice only that its functions exist."""
    bodies = {effect for piece, effect in effects if piece.knockout.what != "hunk"}
    is_meaningful = any(effect == "failed" and not piece.knockout.defines for piece, effect in effects)
    return (
        all(run.by_executor for run in context.red_green_runs)
        and not is_meaningful
        and bodies == {"survived"}
    )


def _knock_out_change(context: CheckContext) -> Iterator[Finding]:
    deadline = time.monotonic() + context.settings.knockout_seconds
    effects, complete = try_pieces(context, deadline)
    if not effects:
        return
    noticed = [piece for piece, effect in effects if effect != "survived"]
    tests_are_vacuous = are_vacuous(context, effects)
    tally = f"the tests that prove the task noticed {len(noticed)} of {len(effects)} knock-outs"
    if complete and (tests_are_vacuous or not noticed):
        cause = "the tests that prove the task still pass with every changed function emptied"
        summary = f"{cause if tests_are_vacuous else tally}, so they prove nothing"
        summary += ". Add a test that asserts what the new code does"
        found = Finding(check="knock-out", outcome="fail", summary=summary)
        yield found if tests_are_vacuous else needing_keep_green(context, found)
        return
    survivors = [piece for piece, effect in effects if effect == "survived" and not is_prose(piece.path)]
    yield Finding(
        check="knock-out", outcome="pass", summary=tally + _describe_survivors(context, survivors, deadline)
    )
    if not complete:
        yield caveat("knock-out", f"knock-out ran out of time after {len(effects)} pieces")


def _describe_survivors(context: CheckContext, survivors: list[Piece], deadline: float) -> str:
    """Returns the part of the summary about the pieces whose knock-out went unnoticed.

    Only the tests that turned green have run so far. The task's other tests may need these pieces, so they
    are run here while time remains.
    """
    unneeded, unknown = [], []
    for piece in survivors:
        if not criteria_with_commands(context.contract) or time.monotonic() > deadline:
            unknown.append(piece.name)
        elif all(
            _passes_without(context, criterion, piece)
            for criterion, _ in criteria_with_commands(context.contract)
        ):
            unneeded.append(piece.name)
    parts = (
        [f"the task's checks, run in full, still pass without {summarize_list(unneeded, 12)}"]
        if unneeded
        else []
    )
    parts += [f"they missed {summarize_list(unknown, 12)}, where no other test was tried"] if unknown else []
    return "".join(f"; {part}" for part in parts)


def _passes_without(context: CheckContext, criterion: Criterion, piece: Piece) -> bool:
    assert criterion.command
    store = context.runner.store
    commit = context.with_old_tests(criterion) if criterion.hidden else context.candidate
    green = context.run(commit, criterion)
    broken = store.with_changes(commit, {piece.path: piece.entry})
    result = context.runner.run(broken, criterion.command, hidden=criterion.hidden, seconds=time_limit(green))
    return result.passed and not result.not_passing(green.passing)


def _planned_knockouts(context: CheckContext) -> Iterator[tuple[str, Entry | None, Knockout]]:
    """Yields function bodies first, since they reveal the most, and code before other files."""
    store = context.runner.store
    edits = sorted(
        (e for e in context.change.non_test_edits if not is_manifest(e.path)),
        key=lambda e: not is_code(e.path),
    )
    for edit in edits:
        if edit.new and is_code(edit.path):
            old, new = context.change.product_part(edit)
            for knockout in emptied_bodies(edit.path, new, unchanged_from=old):
                yield edit.path, store.write(knockout.text, edit.new.mode), knockout
    for edit in edits:
        old, new = context.change.product_part(edit)
        if not (edit.old and edit.new) or old == new or "\0" in new:
            yield (
                edit.path,
                edit.old,
                Knockout(1, "hunk", old, defines=bool(lines_of_new_functions(edit.path, old, new))),
            )
            continue
        for knockout in undone_hunks(edit.path, old, new):
            yield edit.path, store.write(knockout.text, edit.new.mode), knockout
    manifests = [edit for edit in context.change.non_test_edits if is_manifest(edit.path)]
    for edit in manifests if edits else ():
        yield edit.path, edit.old, Knockout(1, "hunk", "")


def time_limit(usual: Result) -> float:
    """Returns the seconds that a run may take before the knock-out counts as an endless loop."""
    return max(_MIN_SECONDS, 5 * usual.seconds)


def effect_of(
    context: CheckContext, red_green_runs: list[RedGreenRun], path: str, entry: Entry | None
) -> Effect:
    """Replace the file at `path` with `entry`, and return how the tests that turned green react."""
    effect: Effect = "survived"
    for red_green in red_green_runs:
        store = context.runner.store
        commit = store.with_changes(context.green_commit(red_green), {path: entry})
        known = store.tree(commit) in (
            store.tree(context.base),
            store.tree(context.change.without_product_change),
        )
        seconds = time_limit(red_green.green)
        result = (
            red_green.red
            if known and not red_green.red.passed
            else context.run_uncached(red_green, commit, seconds)
        )
        if red_green.passes_in(result):
            if len(result.tests or ()) == len(red_green.green.tests or ()):  # No test was left out.
                context.runner.remember(commit, red_green.command, result)
            continue
        if result.tests is None or red_green.tests & result.failing or only_inspects_files(red_green.command):
            return "failed"
        effect = "broke"
    return effect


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
    runs = [
        (context.runner.run(context.base, command), context.runner.run(context.candidate, command))
        for _, command in criteria_with_commands(context.contract, hidden=False)
    ]
    skipped = sorted({test for before, after in runs for test in after.skipped - before.skipped})
    return (
        f"the new ones were skipped ({summarize_list(skipped)})" if skipped else "no new test ran and passed"
    )


def new_tests(context: CheckContext) -> list[RedGreenRun]:
    """Returns a RedGreenRun for each command with new passing tests. Its `red` only lists the old tests."""
    suites = suites_for_new_tests(context)
    known = [test for suite in suites for test in context.runner.run(context.base, suite).tests or ()]
    commands: list[tuple[Criterion | None, str]] = [*criteria_with_commands(context.contract, hidden=False)]
    red_green_runs = []
    for criterion, command in commands or [(None, suite) for suite in suites]:
        green = context.runner.run(context.candidate, command)
        before = context.runner.run(context.base, command)
        old = tuple(test._replace(outcome="passed") for test in (*(before.tests or ()), *known))
        red_green = RedGreenRun(criterion, command, Result(exit=0, tests=old), green, by_executor=True)
        if red_green.tests or (green.tests is None and not before.passed):
            red_green_runs.append(red_green)
    return red_green_runs


def _targets(context: CheckContext) -> Iterator[tuple[str, Knockout]]:
    """Yields knock-outs of the product, starting with the files and functions that the new tests name."""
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
    for path in sorted(paths, key=lambda path: -len(words & defined[path])):
        product = sources[path].partition("#[cfg(test)]")
        bodies = sorted(
            emptied_bodies(path, product[0]), key=lambda k: k.what.rpartition(" ")[2] not in words
        )
        for knockout in chain(bodies, swapped_operators(product[0]), removed_statements(path, product[0])):
            yield path, knockout._replace(text=knockout.text + product[1] + product[2])
