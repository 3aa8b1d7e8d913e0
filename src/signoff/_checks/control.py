"""The made-to-fail control: when the task's own tests are rewritten to fail, the runner must say so.

It exposes product code that exits early, forges a report or disarms the runner.
"""

import re
import shlex
from collections.abc import Iterator

from signoff._checks.case import Case, Transition, caveat, finding, only_looks
from signoff._checks.runners import RUNNERS
from signoff._core.files import is_code, is_simple, is_test, name_of, paths_named, scripts_run
from signoff._core.records import Finding
from signoff._core.results import Result, Test

_UNRUNNABLE = ") this file is made to fail (\n"
_LAST_WORDS = {
    ".py": "\nraise SystemExit(1)\n",
    **dict.fromkeys((".js", ".mjs", ".cjs"), "\n;throw new Error();\n"),
}
_EXITS = re.compile(r"\b(_?exit|quit|main)\(|SystemExit")


def check(case: Case) -> Iterator[Finding]:
    for transition in case.transitions:
        if only_looks(transition.command):
            continue
        outcome = (
            _with_failing_tests(case, transition)
            if transition.tests
            else _with_failing_script(case, transition)
        )
        if transition.green.tests is None:
            name = transition.criterion.id if transition.criterion else "the suite"
            yield caveat(
                "control", f"{name} gives only an exit code: skipped or missing tests would go unseen"
            )
        if outcome is None:
            continue
        result, reported = outcome
        summary = (
            "made to fail, the tests were reported as failing"
            if reported
            else "made to fail, the tests still passed: the change exits early or tampers with the runner"
        )
        found = finding("control", result, transition.criterion, summary)
        yield found._with(outcome="pass", output="") if reported else found._with(outcome="fail")


def subject(case: Case, transition: Transition) -> str:
    """The commit on which a transition's command is green."""
    criterion = transition.criterion
    if criterion and criterion.hidden:
        return case.bench.store.with_files(case.change.old(paths_named(transition.command)), criterion.files)
    return case.candidate


def trial(case: Case, transition: Transition, commit: str, seconds: float | None = None) -> Result:
    """A narrow run of just the tests that went from red to green, where the runner allows it."""
    hidden = bool(transition.criterion and transition.criterion.hidden)
    entries = case.bench.store.entries(subject(case, transition))
    only = transition.files if all(file in entries for file in transition.files) else ()
    return case.bench.trial(commit, transition.command, only=only, seconds=seconds, hidden=hidden)


def _with_failing_tests(case: Case, transition: Transition) -> tuple[Result, bool] | None:
    store, commit = case.bench.store, subject(case, transition)
    entries = store.entries(commit)
    tests = [test for test in transition.green.tests or () if test.id in transition.tests]
    changes, doomed = {}, set()
    for path in (file for file in transition.files if file in entries):
        source, names = _doom(path, store.text(entries[path]))
        changes[path] = store.write(source, entries[path].mode)
        doomed |= {
            test.id for test in tests if test.file == path and (names is None or _function(test) in names)
        }
    if not any(transition.files):
        # A report without file names: every test file is broken, and then no test can honestly pass.
        judges = [path for path in entries if is_code(path) and is_test(path)]
        judges += [path for path in scripts_run(transition.command) if path in entries]
        changes = {path: store.write(_UNRUNNABLE, entries[path].mode) for path in judges}
        doomed = set(transition.tests) if judges and not any(" - " in test.name for test in tests) else set()
    if not doomed:
        return None
    result = trial(case, transition, store.vary(commit, changes))
    return result, not doomed & result.passing


def _doom(path: str, source: str) -> tuple[str, set[str] | None]:
    for runner in RUNNERS:
        if path.endswith(runner.suffixes):
            try:
                return runner.doom(source)
            except (SyntaxError, ValueError):
                break
    return _UNRUNNABLE, None


def _function(test: Test) -> str:
    """The function behind a test; none for a Go subtest, which can pass while its parent fails."""
    name = test.name.partition("[")[0]
    return "" if "/" in name else re.split(r"::|\.", name)[-1]


def _with_failing_script(case: Case, transition: Transition) -> tuple[Result, bool] | None:
    """For a plain script, a failure is added as its last statement."""
    command, store, commit = transition.command, case.bench.store, subject(case, transition)
    if not is_simple(command):
        return None
    hidden = bool(transition.criterion and transition.criterion.hidden)
    inline = re.fullmatch(r"""(\S*python[\d.]* -c )('[^']*'|"[^"$`\\]*")""", command)
    if inline and not _EXITS.search(inline[2]):
        result = case.bench.trial(
            commit, inline[1] + inline[2] + shlex.quote(_LAST_WORDS[".py"]), hidden=hidden
        )
        return result, not result.passed
    entries = store.entries(commit)
    for path in sorted(scripts_run(command) & entries.keys()):
        source, ending = store.text(entries[path]), _LAST_WORDS.get("." + name_of(path).rpartition(".")[2])
        if (
            ending
            and not _EXITS.search(source)
            and (case.change.judges(path) or path not in case.change.paths)
        ):
            failing = store.vary(commit, {path: store.write(source + ending, entries[path].mode)})
            result = case.bench.trial(failing, command, hidden=hidden)
            return result, not result.passed
    return None
