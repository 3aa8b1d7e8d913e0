"""The result of running one command on one tree."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Literal, NamedTuple

from signoff._core.model import Frozen
from signoff._core.records import Outcome
from signoff._core.text import plural, summarize_list

TestOutcome = Literal["passed", "failed", "broken", "skipped"]

_OFFLINE_HINT = "it tried to reach the network, and checks run offline unless the user sets checks.network"


class Test(NamedTuple):
    """One test. The outcome "broken" means that its file could not be loaded or compiled."""

    file: str
    name: str
    outcome: TestOutcome

    @property
    def id(self) -> str:
        return f"{self.file}::{self.name}" if self.file else self.name

    def is_named_by(self, name: str) -> bool:
        """Whether `name` is this test's id, or `file::part` where the part is its class, function or both."""
        if name == self.id:
            return True
        file, separator, wanted = name.removeprefix("./").partition("::")
        own, wanted = self.name.replace("::", "."), wanted.replace("::", ".")
        if not (separator and file == self.file):
            return False
        return own == wanted or f".{wanted}." in f".{own.partition('[')[0].replace('/', '.')}."


def _without_parameters(test: str) -> str:
    return test.partition("[")[0]


class Result(Frozen):
    exit: int
    output: str = ""
    seconds: float = 0.0
    tests: tuple[Test, ...] | None = None
    """None where the command gave only an exit code."""
    skipped_by: frozenset[str] = frozenset()
    """The files that asked for a test to be skipped, where the runner can tell."""
    error: str = ""
    """Set if the run says nothing about the code: it never started, timed out or left no complete report."""
    offline: bool = False
    """True if the command failed and its output shows that it tried to use the network while offline."""

    @cached_property
    def passing(self) -> frozenset[str]:
        return frozenset(t.id for t in self.tests or () if t.outcome == "passed") - self.failing

    @cached_property
    def failing(self) -> frozenset[str]:
        return frozenset(t.id for t in self.tests or () if t.outcome in ("failed", "broken"))

    @cached_property
    def skipped(self) -> frozenset[str]:
        return frozenset(t.id for t in self.tests or ()) - self.passing - self.failing

    def without(self, tests: Collection[str]) -> "Result":
        """Return the result with these failing tests removed. Its exit code is never 0."""
        kept = tuple(test for test in self.tests or () if test.id not in tests)
        return Result(exit=self.exit or 1, output=self.output, seconds=self.seconds, tests=kept)

    def not_passing(self, tests: Collection[str]) -> set[str]:
        """Return those of `tests` that do not pass in this result.

        A parametrized test's id may contain an address or a time, and a test may gain parameters. So an id
        that is not reported at all is ignored, as long as its test passes in as many cases as in `tests`.
        """
        absent = set(tests) - self.passing
        surplus = Counter(map(_without_parameters, self.passing if absent else ()))
        surplus.subtract(map(_without_parameters, tests))
        reported = {test.id for test in self.tests or ()} if absent else set()
        return {test for test in absent if test in reported or surplus[_without_parameters(test)] < 0}

    @property
    def ran_no_test(self) -> bool:
        return self.tests is not None and not self.passing and not self.failing

    @property
    def outcome(self) -> Outcome:
        if self.error or self.ran_no_test:
            return "error"
        return "fail" if self.exit or self.failing else "pass"

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    @property
    def summary(self) -> str:
        return self._describe_outcome() + self.offline_note

    @property
    def offline_note(self) -> str:
        return f"; {_OFFLINE_HINT}" if self.offline else ""

    def _describe_outcome(self) -> str:
        if self.error:
            return self.error
        if self.tests is None:
            return f"exit code {self.exit}"
        if self.ran_no_test:
            return f"no test ran (exit code {self.exit})"
        tally = f"{len(self.passing)} of {plural(len({t.id for t in self.tests}), 'test')} passed"
        tally += f", {len(self.skipped)} skipped" * bool(self.skipped)
        if self.failing:
            return f"{tally}; failing: {summarize_list(sorted(self.failing))}"
        return f"{tally}, but the exit code is {self.exit}" if self.exit else tally
