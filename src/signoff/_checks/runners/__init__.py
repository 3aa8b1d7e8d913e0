"""Per-test readers. They work on a command as the user wrote it, by arming the tools that it may start.

A new one is one file, and one line here.
"""

from signoff._checks.runners import cargo, go, javascript, junit, python, tap
from signoff._checks.runners.runner import IncompleteReport, TestRun, TestRunner
from signoff._core.results import Test

RUNNERS: tuple[TestRunner, ...] = (python.RUNNER, javascript.RUNNER, go.RUNNER, cargo.RUNNER)
GENERAL = (junit.read_any, tap.read)
"""Asked only where no runner recognises the run."""

__all__ = ["RUNNERS", "IncompleteReport", "TestRun", "read_tests"]


def read_tests(run: TestRun) -> tuple[Test, ...] | None:
    """The tests of a finished run, or None where it gave only an exit code."""
    known = [tests for runner in RUNNERS if (tests := runner.read(run)) is not None]
    if known:
        return tuple(test for tests in known for test in tests)
    return next((tuple(tests) for read in GENERAL if (tests := read(run)) is not None), None)
