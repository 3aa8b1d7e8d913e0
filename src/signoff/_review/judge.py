"""Runs the guards that need no contract, and sorts what they find."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from signoff._checks import checks_named, lint, prove
from signoff._checks.context import CheckContext
from signoff._checks.formatting import reformatted
from signoff._checks.hygiene import SUBMODULE_PROBLEM
from signoff._core.parts import name_of_suite, suite_of, suites_of
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import clip, summarize_list
from signoff._review import proof
from signoff._review.changed_tests import changed_tests
from signoff._review.records import Remark, Review

_GUARDS = ("scope", "hygiene", "parts", "suite", "lint")
_MAX_OUTPUT = 2000
_ABOUT_A_PASS = re.compile(r"(?m)^[ \t]*(=== (RUN|PAUSE|CONT)|--- PASS|[✓✔√] |ok \d|test .* \.\.\. ok$).*\n")


def judge(
    context: CheckContext, review: Review, *, require_proof: bool, announce: Callable[[str], None]
) -> Review:
    """`review` says what is judged. Returns it with all that was found."""
    findings: list[Finding] = []
    for name in _GUARDS:  # Each by itself, so that one failure does not hide the next.
        prove(own := replace(context, findings=[]), checks_named(name), announce)
        findings += own.findings
    findings = [found for found in findings if not found.summary.endswith(SUBMODULE_PROBLEM)]
    failed = [found for found in findings if found.outcome != "pass"]
    of_suites = [found for found in failed if found.check in ("suite", "old tests")]
    runs = [context.runner.run(context.base, suite) for suite in suites_of(context.settings)]
    has_tests = any(run.passed or run.passing for run in runs)
    review = review._with(
        files=len(context.change.paths),
        problems=(*_remarks(context, [f for f in failed if not f.needs]), *_suites_that_never_run(context)),
        to_judge=tuple(_remarks(context, [found for found in failed if found.needs])),
        changed_tests=tuple(changed_tests(context)),
        old_tests_pass=(not of_suites or _old_tests_pass(context)) if has_tests else None,
        held=tuple(
            f.summary
            for f in findings
            if f.outcome == "pass" and not f.caveat and not (f.check == "suite" and of_suites)
        ),
        notes=(*review.notes, *(_without_tasks(f.summary) for f in findings if f.caveat)),
    )
    announce("formatting")
    if unformatted := reformatted(context):
        review = review._with(
            notes=(*review.notes, f"the formatter would change {summarize_list(sorted(unformatted))}")
        )
    return _with_proof(context, review, require_proof=require_proof, announce=announce)


def _old_tests_pass(context: CheckContext) -> bool:
    for suite in suites_of(context.settings):
        before, old = (context.runner.run(c, suite) for c in (context.base, context.change.with_base_tests()))
        if old.not_passing(before.passing) or (before.tests is None and before.passed and not old.passed):
            return False
    return True


def _shortened(output: str) -> str:
    return clip(_ABOUT_A_PASS.sub("", output).strip(), _MAX_OUTPUT)


def _without_tasks(summary: str) -> str:
    return (
        "no test suite was found; name one with --suite"
        if summary.startswith("there is no suite")
        else summary
    )


def _remarks(context: CheckContext, findings: Iterable[Finding]) -> Iterator[Remark]:
    for found in findings:
        problems = (
            lint.new_problems(context, found.command, context.candidate)
            if found.check == "lint" and found.command
            else []
        )
        yield from (Remark(text=f"{p.text} ({found.command})", path=p.path, line=p.line) for p in problems)
        if not problems:
            text = found.summary.partition(". If that is meant")[0]
            yield Remark(text=text, output="" if found.needs else _shortened(found.output))


def _suites_that_never_run(context: CheckContext) -> Iterator[Remark]:
    """If no suite works here, nothing was checked, and that must not look like a pass."""
    parts = [part for part in context.settings.parts if part.suite]
    results = [
        context.runner.run(c, suite_of(part)) for part in parts for c in (context.base, context.candidate)
    ]
    if results and not any(
        r.passed or r.passing or (r.ran_no_test and not r.exit) or _ran_and_failed(r) for r in results
    ):
        name = f"{name_of_suite(parts[0])} `{parts[0].suite}`"
        text = f"{name} works neither here nor at the base ({results[1].summary})"
        yield Remark(text=f"{text}; set --suite or --setup", output=_shortened(results[1].output))


def _ran_and_failed(result: Result) -> bool:
    return any(test.outcome == "failed" for test in result.tests or ())


def _with_proof(
    context: CheckContext, review: Review, *, require_proof: bool, announce: Callable[[str], None]
) -> Review:
    announce("red to green")
    context.red_green_runs = proof.red_green_runs(context)
    names = tuple(name for run in context.red_green_runs for name in proof.names_of(context, run))
    announce("control")
    problems = [*review.problems, *_remarks(context, proof.tampering(context))]
    review = review._with(red_to_green=names)
    has_code = any(proof.differ_in_code(context, e.path, e.old, e.new) for e in context.change.non_test_edits)
    if has_code and suites_of(context.settings) and not problems:  # A suite that is worse notices everything.
        announce("knock-out")
        found = proof.unnoticed(context)
        notes = ["knock-out ran out of time; see checks.knockout_seconds"] * (not found.is_complete)
        review = review._with(
            unnoticed=tuple(map(proof.as_remark, found.pieces)), notes=(*review.notes, *notes)
        )
        if found.is_vacuous and names:
            problems.append(Remark(text="the new tests still pass with every changed function emptied"))
        problems += map(proof.as_remark, found.unproved if require_proof else [])
    if require_proof and has_code and not names:
        problems.append(Remark(text="code was changed, and no test fails without that change"))
    return review._with(problems=tuple(problems))
