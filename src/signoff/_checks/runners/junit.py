"""JUnit XML, from any command that writes it into the checkout or into `$SIGNOFF_REPORTS`."""

import posixpath

from junitparser import Error, JUnitXml, JUnitXmlError, TestCase

from signoff._checks.runners.runner import IncompleteReport, TestRun
from signoff._core.results import Test, TestOutcome


def parse(data: bytes, run: TestRun, folder: str = "") -> list[Test]:
    """`folder` is the one in the project from which the report's relative paths start."""
    try:
        return [_test(case, run, folder) for suite in JUnitXml.fromstring(data) for case in suite]
    except (SyntaxError, JUnitXmlError, ValueError, LookupError) as error:
        raise IncompleteReport from error


def _test(case: TestCase, run: TestRun, folder: str) -> Test:
    file = run.relative(case._elem.get("file") or "")
    unloadable = any(isinstance(r, Error) and r.message == "collection failure" for r in case.result)
    outcome: TestOutcome = "passed" if case.is_passed else "skipped" if case.is_skipped else "failed"
    if case.is_failure or case.is_error:
        outcome = "broken" if unloadable else "failed"
    owner = case.classname or ""
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{owner}.".startswith(f"{module}."):
        owner = owner[len(module) + 1 :]
    if folder and file and not case._elem.get("file", "").startswith("/"):
        file = posixpath.normpath(f"{folder}/{file}")
    return Test(file, "::".join(filter(None, (owner, case.name))), outcome)


def read_any(run: TestRun) -> list[Test] | None:
    places = [run.tree / path for path in run.new_files()]
    files = [file for place in places for file in (place, *place.rglob("*.xml")) if file.suffix == ".xml"]
    reports = [
        data for data in (*run.reports("**/*.xml"), *map(run.read, files)) if b"<testsuite" in data[:4096]
    ]
    return [test for data in reports for test in parse(data, run)] if reports else None
