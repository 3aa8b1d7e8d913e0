"""Makes unittest's text runner, which Django's builds on, also write a JUnit report."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

request: Any = importlib.import_module("signoff_request")


def install(runner: Any) -> None:
    importlib.import_module("signoff_skips").watch(importlib.import_module("unittest.case").SkipTest)
    loader = importlib.import_module("unittest.loader").TestLoader
    run, start, load = runner.TextTestRunner.run, runner.TextTestResult.startTest, loader.loadTestsFromName

    def load_from_name(self: Any, name: str, module: Any = None) -> Any:
        """What unittest makes of a name that does not load holds only the last word of it."""
        suite, words = load(self, name, module), name.split(".")
        for test in filter(_did_not_load, getattr(suite, "_tests", ())):
            if isinstance(test._exception, ImportError) and module is None:
                prefixes = (".".join(words[: count + 1]) for count in range(len(words)))
                test.signoff_module = next((one for one in prefixes if one not in sys.modules), name)
            elif isinstance(test._exception, AttributeError) and test._testMethodName not in sys.modules:
                test.signoff_module = ""  # The module loads, and has no such test.
        return suite

    def start_test(result: Any, test: Any) -> None:
        vars(result).setdefault("signoff_tests", []).append(test)
        if request.WATCHER:
            request.WATCHER.follow(request.class_variables(type(test)))
        start(result, test)

    def run_and_report(self: Any, suite: Any) -> Any:
        """Remove the variable, so that a test run started by a test writes no report."""
        reports = os.environ.pop("SIGNOFF_REPORTS", None)
        if reports is None:
            return run(self, suite)
        with open(os.path.join(reports, f"unittest-{os.urandom(8).hex()}.xml"), "wb") as report:
            if request.ONLY.files:
                _select(suite)
                self.failfast = self.failfast or request.STOPS_AT_FAILURE
            if request.WATCHER:
                _watch(suite)
            result = run(self, suite)
            if request.WATCHER and request.ONLY.files:  # In a whole run, other tests would follow.
                request.WATCHER.before_test(is_watched=False)
            report.write(_junit(result))
        os.environ["SIGNOFF_REPORTS"] = reports
        return result

    runner.TextTestResult.startTest, runner.TextTestRunner.run = start_test, run_and_report
    loader.loadTestsFromName = load_from_name


def _did_not_load(test: Any) -> bool:
    return type(test).__name__ == "_FailedTest"


def _source_of(test: Any) -> str:
    """The file that defines the test, or that did not load. Empty if there is none."""
    if _did_not_load(test):
        module = getattr(test, "signoff_module", test._testMethodName)
        return module and _file_of_module(module)
    if hasattr(test, "_dt_test"):  # A doctest.
        return os.path.abspath(test._dt_test.filename) if test._dt_test.filename else ""
    return getattr(sys.modules.get(type(test).__module__), "__file__", None) or ""


def _file_of_module(module: str) -> str:
    """Where it is, or would be if it existed."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    return os.path.abspath(spec.origin if spec and spec.origin else module.replace(".", "/") + ".py")


def _name_of(test: Any) -> str:
    return "" if _did_not_load(test) else str(test.id()).replace(type(test).__module__ + ".", "", 1)


def _place_of(test: Any) -> tuple[str, str]:
    return request.relative(_source_of(test) or "/"), _name_of(test)


def _select(suite: Any) -> None:
    """Remove the tests that are not wanted. A wanted file that does not load stays, as one failing test."""

    def is_kept(test: Any) -> bool:
        if hasattr(test, "_tests"):
            _select(test)
            return True
        file, name = _place_of(test)
        return bool(request.ONLY.has(file, name) if name else file in request.ONLY.files)

    if hasattr(suite, "_tests"):
        suite._tests = list(filter(is_kept, suite._tests))


def _watch(suite: Any) -> None:
    """A suite calls this method before each test, and before the fixtures of that test's class."""
    tear_down = getattr(suite, "_tearDownPreviousClass", None)
    if tear_down is None:
        return
    for inner in suite:
        _watch(inner)

    def between_tests(test: Any, result: Any) -> None:
        tear_down(test, result)
        if hasattr(test, "_testMethodName"):
            is_defined = request.WATCHED.defines(type(test), test._testMethodName)
            request.WATCHER.before_test(is_watched=is_defined or request.WATCHED.has(*_place_of(test)))

    suite._tearDownPreviousClass = between_tests


def _junit(result: Any) -> bytes:
    from xml.etree.ElementTree import Element, SubElement, tostring

    verdicts = {test.id(): (test, "") for test in getattr(result, "signoff_tests", ())}
    for tag, entries in (
        ("skipped", result.skipped + result.expectedFailures),
        ("failure", result.failures + result.errors + [(test, "") for test in result.unexpectedSuccesses]),
    ):
        for test, _ in entries:
            owner = getattr(test, "test_case", test)
            verdicts[owner.id()] = (owner, tag)
    suite = Element("testsuite")
    for test, tag in verdicts.values():
        source = _source_of(test)
        if not _did_not_load(test):
            case = SubElement(suite, "testcase", name=_name_of(test), file=source)
            if tag:
                SubElement(case, tag)
        elif source:
            case = SubElement(suite, "testcase", name=test._testMethodName, file=source)
            SubElement(case, "error", message="collection failure")
    data: bytes = tostring(suite)
    return data
