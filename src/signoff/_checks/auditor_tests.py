"""Runs the tests that an auditor wrote, without the change and with it. These tests do not ship."""

import re
from collections.abc import Iterator, Sequence

from signoff._agents.replies import AuditorTest
from signoff._checks.context import CheckContext
from signoff._core.files import is_runner
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._core.text import clip, one_line, summarize_list

CHECK = "auditor's test"
_MAX_SHOWN_CHARS = 4000


def run_tests(context: CheckContext, tests: Sequence[AuditorTest]) -> Iterator[Finding]:
    for command in dict.fromkeys(test.command for test in tests):
        own = [test for test in tests if test.command == command]
        name = f"the auditor's test {summarize_list([test.path for test in own])}"
        found = Finding(check=CHECK, outcome="pass", summary=name, command=command)
        if any(test.criterion == criterion.id for test in own[:1] for criterion in context.contract.criteria):
            found = found._with(criterion=own[0].criterion)
        yield _run_and_judge(context, found, {test.path: test.content for test in own})


def _run_and_judge(context: CheckContext, found: Finding, files: dict[str, str]) -> Finding:
    store, name, command = context.runner.store, found.summary, found.command or ""
    source = "\n".join(f"--- {path}\n{clip(text, _MAX_SHOWN_CHARS)}" for path, text in files.items())

    def uncounted(reason: str, output: str = "") -> Finding:
        return found._with(
            summary=f"{name} is not counted: {reason}", caveat=True, output=f"{source}\n{output}"
        )

    entries = store.entries(context.candidate)
    if overwritten := [
        path
        for path in files
        if is_runner(path) or (path in entries and not context.change.is_test_or_support(path))
    ]:
        return uncounted(f"it would replace {one_line(overwritten[0])}, which is no test")
    commit = store.with_files(context.candidate, files)
    after = context.runner.run(commit, command)
    if after.outcome == "error" or after.offline or _did_not_load(after):
        return uncounted(f"it did not run ({after.summary})", after.output)
    before = (
        context.runner.run(store.with_files(context.change.without_product_change, files), command)
        if context.change.edits
        else after
    )
    if _fails(after, files):
        if not _fails(context.runner.rerun(commit, command), files):
            return uncounted("it failed, and then passed on the same commit")
        summary = f"{name} fails with the change: {after.summary}"
        return found._with(
            outcome="fail", summary=summary, output=f"{source}\n--- its output\n{after.output}"
        )
    own = {test.id for test in after.tests or () if test.file in ("", *files)} & after.passing
    if after.tests is not None and not own:
        return uncounted("its command runs none of its tests", after.output)
    turned_green = sorted(before.not_passing(own))
    if turned_green or (after.tests is None and not before.passed):
        summary = f"{name} fails without the change, and passes with it"
        return found._with(summary=summary, output=source, tests=tuple(turned_green), written_by="auditor")
    return found._with(summary=f"{name} passes with the change and without it", output=source)


def _did_not_load(result: Result) -> bool:
    if result.tests is None:
        return not result.passed and bool(re.search(r"^(Syntax|Indentation)Error", result.output, re.M))
    return any(test.outcome == "broken" for test in result.tests or ())


def _fails(result: Result, files: dict[str, str]) -> bool:
    """Whether a test in `files` failed. The command may run others too, which may have failed before."""
    if result.tests is None:
        return not result.passed
    return any(test.outcome == "failed" and test.file in ("", *files) for test in result.tests)
