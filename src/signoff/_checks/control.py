"""The made-to-fail control: when the task's own tests are rewritten to fail, the runner must say so.

It exposes product code that exits early, forges a report or disarms the runner.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from signoff._checks.context import Case, Transition, caveat, finding, name_of_check, only_looks
from signoff._checks.runners import RUNNERS
from signoff._core.files import is_code, is_simple, is_test, scripts_run
from signoff._core.records import Finding
from signoff._core.results import Result, Test

_UNRUNNABLE = ") this file is made to fail (\n"
_ABORT = {".py": "\nraise SystemExit(1)\n", ".sh": "\nexit 1\n"}
_ABORT |= dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), "\n;throw new Error();\n")
_LOADS = re.compile(r"^(import |from |source |\. |.*= require\().*$", re.M)
_EXITS = re.compile(r"\b(_?exit|quit|main)\b|SystemExit")

Outcome = tuple[Result, bool] | None
"""The control's result and whether the failure was reported, or None if no control fits."""


def check(case: Case) -> Iterator[Finding]:
    for transition in case.transitions:
        if only_looks(transition.command):
            continue
        control = (
            _of_a_script if not transition.tests else _of_tests if any(transition.files) else _of_a_harness
        )
        outcome, name = control(case, transition), name_of_check(transition.criterion)
        if transition.green.tests is None:
            yield caveat(
                "control", f"{name} gives only an exit code: skipped or missing tests would go unseen"
            )
        if outcome is None:
            yield caveat("control", f"{name} could not be made to fail: an early exit would go unseen")
        elif outcome[1]:
            summary = f"{name} reports a failure when its tests are made to fail"
            found = finding("control", outcome[0], transition.criterion, summary)
            yield found._with(outcome="pass", output="")
        else:
            summary = (
                "made to fail, the tests still passed: the change exits early or tampers with the runner"
            )
            yield finding("control", outcome[0], transition.criterion, summary)._with(outcome="fail")


def _rewritten(
    case: Case, transition: Transition, paths: list[str], rewrite: Callable[[str, str], str]
) -> Result:
    store, commit = case.bench.store, case.subject(transition)
    entries = store.entries(commit)
    changes = {
        path: store.write(rewrite(path, store.text(entries[path])), entries[path].mode) for path in paths
    }
    return case.trial(transition, store.vary(commit, changes))


def _of_tests(case: Case, transition: Transition) -> Outcome:
    """Each test runs, and then fails."""
    store = case.bench.store
    entries = store.entries(case.subject(transition))
    rewrites = {path: _doom(path, store.text(entries[path])) for path in transition.files if path in entries}
    doomed = {
        test.id
        for test in transition.green.tests or ()
        for _, names in ([rewrites[test.file]] if test.file in rewrites else ())
        if test.id in transition.tests and (names is None or _function(test) in names)
    }
    if not doomed:
        return None
    result = _rewritten(case, transition, list(rewrites), lambda path, _: rewrites[path][0])
    return result, not doomed & result.passing


def _doom(path: str, source: str) -> tuple[str, set[str] | None]:
    runner = next((runner for runner in RUNNERS if path.endswith(runner.suffixes)), None)
    try:
        return runner.doom(source) if runner else (_abort_once_loaded(path, source), None)
    except (SyntaxError, ValueError):
        return _abort_once_loaded(path, source), None


def _function(test: Test) -> str:
    """The function behind a test; none for a Go subtest, which can pass while its parent fails."""
    name = test.name.partition("[")[0]
    return "" if "/" in name else re.split(r"::|\.", name)[-1]


def _of_a_harness(case: Case, transition: Transition) -> Outcome:
    """For a report that names no files, every test file loads the product and then gives up."""
    entries = case.bench.store.entries(case.subject(transition))
    scripts = scripts_run(transition.command)
    paths = sorted({*filter(is_code, entries.where(is_test)), *(scripts & entries.keys())})
    result = _rewritten(case, transition, paths, _abort_once_loaded)
    if not transition.tests & result.passing:
        return result, True
    # If they pass even with those files unrunnable, the tests live somewhere else.
    elsewhere = transition.tests & _rewritten(case, transition, paths, lambda *_: _UNRUNNABLE).passing
    return None if elsewhere else (result, False)


def _abort_once_loaded(path: str, source: str) -> str:
    abort = _ABORT.get(PurePosixPath(path).suffix)
    loaded = max((line.end() for line in _LOADS.finditer(source)), default=0)
    return source[:loaded] + abort + source[loaded:] if abort else _UNRUNNABLE


def _of_a_script(case: Case, transition: Transition) -> Outcome:
    """A plain script gets a failure as its last statement, unless it may exit before that by itself."""
    command, store, commit = transition.command, case.bench.store, case.subject(transition)
    if not is_simple(command):
        return None
    inline = re.fullmatch(r"""(\S*python[\d.]* -c )('[^']*'|"[^"$`\\]*")""", command)
    if inline and not _EXITS.search(inline[2]):
        result = case.bench.trial(commit, command + shlex.quote(_ABORT[".py"]), hidden=transition.hidden)
        return result, not result.passed
    entries = store.entries(commit)
    for path in sorted(scripts_run(command) & entries.keys()):
        abort = _ABORT.get(PurePosixPath(path).suffix)
        is_the_check = case.change.judges(path) or path not in case.change.paths
        if (
            abort
            and is_the_check
            and not path.endswith(".sh")
            and not _EXITS.search(store.text(entries[path]))
        ):
            result = _rewritten(
                case, transition, [path], lambda name, text: text + _ABORT[PurePosixPath(name).suffix]
            )
            return result, not result.passed
    return None
