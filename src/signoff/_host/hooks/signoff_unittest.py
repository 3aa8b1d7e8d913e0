"""Makes unittest's text runner, which Django's builds on, also write a JUnit report."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any


def install(runner: Any) -> None:
    importlib.import_module("signoff_skips").watch(importlib.import_module("unittest.case").SkipTest)
    run, start = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def start_test(result: Any, test: Any) -> None:
        vars(result).setdefault("signoff_tests", []).append(test)
        start(result, test)

    def run_and_report(self: Any, suite: Any) -> Any:
        """Remove the variable, so that a test run started by a test writes no report."""
        reports = os.environ.pop("SIGNOFF_REPORTS", None)
        if reports is None:
            return run(self, suite)
        with open(os.path.join(reports, f"unittest-{os.urandom(8).hex()}.xml"), "wb") as report:
            result = run(self, suite)
            report.write(_junit(result))
        os.environ["SIGNOFF_REPORTS"] = reports
        return result

    runner.TextTestResult.startTest, runner.TextTestRunner.run = start_test, run_and_report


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
    for name, (test, tag) in verdicts.items():
        if type(test).__name__ == "_FailedTest":
            module = test._testMethodName
            file = os.path.abspath(module.replace(".", "/") + ".py")
            case = SubElement(suite, "testcase", name=module, file=file)
            SubElement(case, "error", message="collection failure")
            continue
        source = getattr(sys.modules.get(type(test).__module__), "__file__", None) or ""
        case = SubElement(
            suite, "testcase", name=name.replace(type(test).__module__ + ".", "", 1), file=source
        )
        if tag:
            SubElement(case, tag)
    data: bytes = tostring(suite)
    return data
