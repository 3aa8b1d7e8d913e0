"""Red before green: at least one check fails without the candidate's product code."""

import re
import shutil
from collections.abc import Iterator

from signoff._checks.case import Case, Transition, caveat, finding, only_looks
from signoff._core.contract import Criterion, commanded
from signoff._core.files import is_code, paths_named
from signoff._core.records import Finding

RED = "red without the change"
_GREEN = (
    "it passes before any work, so it would prove nothing. Name a test that does not exist yet, "
    "or mark a refactor as keep-green"
)


def gate(case: Case) -> Iterator[Finding]:
    """Before any work: "pass" for a command that is red at the base, "fail" for a green one."""
    for criterion, command in commanded(case.contract):
        result = case.run(case.base, criterion)
        found = finding("red gate", result, criterion)
        program = command.split()[0]
        unknown = result.exit == 127 and re.fullmatch(r"[\w.+-]+", program) and not shutil.which(program)
        if (
            unknown
            and not case.settings.setup
            and not case.change.founding
            and f"{program}: " in result.output
        ):
            yield found._with(outcome="error", summary=f"the command never ran: {program} is not on PATH")
        elif result.passed:
            yield found._with(outcome="fail", summary=_GREEN)
        else:
            yield found._with(outcome="pass", summary=f"red at the base: {result.summary}")


def check(case: Case) -> Iterator[Finding]:
    if case.contract.keep_green:
        return
    if case.change.founding:
        yield caveat("red", "the base has no code, so the candidate brought its own runner and tests")
        return
    commands = commanded(case.contract)
    case.transitions = [t for criterion, command in commands if (t := _transition(case, criterion, command))]
    brings_tests = bool(new_test_text(case))
    if not case.transitions and not case.change.product_edits and brings_tests:
        return  # It only adds tests, which knock-out must prove.
    if not commands and not (brings_tests and case.settings.suite):
        yield caveat("red", "no command and no new test: only the auditor judged this change")
        return
    if not commands:
        case.transitions = _by_the_suite(case)
    for transition in case.transitions:
        summary = f"{RED}: {transition.red.summary}"
        yield finding("red", transition.red, transition.criterion, summary)._with(
            outcome="pass", command=transition.command
        )
    if not case.transitions:
        summary = (
            "the tests pass without the change too, so they prove nothing. Add one that fails without it. "
            "If none can, reply `blocked`: the contract needs keep_green"
        )
        if not case.change.product_edits:
            summary = "only runner files changed. If that is the task, reply `blocked`: it needs may_change"
        yield Finding(check="red", outcome="fail", summary=summary)


def _transition(case: Case, criterion: Criterion, command: str) -> Transition | None:
    before = case.run(case.base, criterion)
    green = case.under_old_tests(criterion) if criterion.hidden else case.run(case.candidate, criterion)
    if criterion.hidden or only_looks(command) or _base_can_tell(case, command):
        return None if before.passed else Transition(criterion, command, before, green, authored=False)
    red = case.run(case.change.red, criterion)
    authored = not (before.failing & green.passing or criterion.files)
    transition = Transition(criterion, command, red, green, authored)
    red_by_a_gate_alone = before.passed and green.tests and not transition.tests
    return None if red.passed or red_by_a_gate_alone else transition


def _base_can_tell(case: Case, command: str) -> bool:
    """Whether the run on the base is the red one: the tests did not change, or changing them is the task."""
    change = case.change
    edited = change.paths - change.locked
    if not change.product_edits:
        return all(change.is_freed(path) and not (path in change.added and is_code(path)) for path in edited)
    judging = set(filter(change.judges, edited))
    untouched = change.old() == case.candidate and not judging & paths_named(command)
    return untouched and not any(map(change.is_freed, judging))


def _by_the_suite(case: Case) -> list[Transition]:
    command = case.settings.quick or case.settings.suite
    assert command
    red, green = case.bench.run(case.change.red, command), case.bench.run(case.candidate, command)
    transition = Transition(None, command, red, green, authored=True)
    return (
        [transition] if transition.tests or (green.tests is None and green.passed and not red.passed) else []
    )


def new_test_text(case: Case) -> str:
    """The lines that the candidate adds to tests."""
    store, lines = case.bench.store, []
    for edit in store.edits(case.base, case.change.red):
        if edit.new and is_code(edit.path):
            known = set(store.text(edit.old).splitlines())
            lines += [line for line in store.text(edit.new).splitlines() if line not in known]
    return "\n".join(lines).strip()
