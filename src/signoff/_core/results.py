"""The result of running one command on one tree."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Literal, NamedTuple

from signoff._core.model import Frozen
from signoff._core.records import Outcome
from signoff._core.text import plural, summarize_list

TestOutcome = Literal["passed", "failed", "broken", "skipped"]

_OFFLINE = "it tried to reach the network, and checks run offline unless the user sets checks.network"


class Test(NamedTuple):
    """One test. "broken" stands for a file that could not be loaded or compiled."""

    file: str
    name: str
    outcome: TestOutcome

    @property
    def id(self) -> str:
        return f"{self.file}::{self.name}" if self.file else self.name

    def is_named_by(self, name: str) -> bool:
        """Whether `name` is its id, or `file::part` where the part is its class, its function or both."""
        if name == self.id:
            return True
        file, separator, wanted = name.removeprefix("./").partition("::")
        own, wanted = self.name.replace("::", "."), wanted.replace("::", ".")
        if not (separator and file == self.file):
            return False
        return own == wanted or f".{wanted}." in f".{own.partition('[')[0].replace('/', '.')}."


def _family(test: str) -> str:
    return test.partition("[")[0]


class Result(Frozen):
    exit: int
    output: str = ""
    seconds: float = 0.0
    tests: tuple[Test, ...] | None = None
    """None where the command gave only an exit code."""
    skipped_by: frozenset[str] = frozenset()
    """The files that asked for a test to be skipped, where the runner can tell."""
    trouble: str = ""
    """Why the run says nothing about the code: it never started, timed out or left no whole report."""
    offline: bool = False
    """It failed, and its output shows that it tried to reach a network that checks do not have."""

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
        """The result with these failing tests left out of account."""
        kept = tuple(test for test in self.tests or () if test.id not in tests)
        return Result(exit=self.exit or 1, output=self.output, seconds=self.seconds, tests=kept)

    def lacks(self, tests: Collection[str]) -> set[str]:
        """Which of these tests do not pass here.

        A parameter's id may hold an address or a time, and a test may gain parameters. So an id that is
        simply gone is not missed, as long as its test passes in as many cases as before.
        """
        absent = set(tests) - self.passing
        surplus = Counter(map(_family, self.passing if absent else ()))
        surplus.subtract(map(_family, tests))
        reported = {test.id for test in self.tests or ()} if absent else set()
        return {test for test in absent if test in reported or surplus[_family(test)] < 0}

    @property
    def ran_no_test(self) -> bool:
        return self.tests is not None and not self.passing and not self.failing

    @property
    def outcome(self) -> Outcome:
        if self.trouble or self.ran_no_test:
            return "error"
        return "fail" if self.exit or self.failing else "pass"

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    @property
    def summary(self) -> str:
        return self._tally() + self.offline_note

    @property
    def offline_note(self) -> str:
        return f"; {_OFFLINE}" if self.offline else ""

    def _tally(self) -> str:
        if self.trouble:
            return self.trouble
        if self.tests is None:
            return f"exit code {self.exit}"
        if self.ran_no_test:
            return f"no test ran (exit code {self.exit})"
        tally = f"{len(self.passing)} of {plural(len({t.id for t in self.tests}), 'test')} passed"
        if self.failing:
            return f"{tally}; failing: {summarize_list(sorted(self.failing))}"
        return f"{tally}, but the exit code is {self.exit}" if self.exit else tally
