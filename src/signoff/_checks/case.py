"""What every check is given, and the one shape that every check has."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from signoff._checks.bench import Bench
from signoff._checks.change import Change
from signoff._core.config import Checks
from signoff._core.contract import Contract, Criterion, commanded
from signoff._core.files import is_simple, paths_named
from signoff._core.records import Finding
from signoff._core.results import Result
from signoff._journal.attempts import Promise

_NO_SUCH_TARGET = re.compile(r"No rule to make target|No targets specified|Missing script|no test specified")


@dataclass
class Transition:
    """A command that fails without the candidate's product code, and passes with it."""

    criterion: Criterion | None
    """None where the suite stands in for a task that has no command."""
    command: str
    red: Result
    green: Result
    authored: bool
    """The candidate brought the tests."""
    narrow: bool = True
    """Its tests can run without the others."""

    @property
    def hidden(self) -> bool:
        return bool(self.criterion and self.criterion.hidden)

    @cached_property
    def tests(self) -> frozenset[str]:
        return frozenset(self.red.lacks(self.green.passing))

    @cached_property
    def files(self) -> list[str]:
        return sorted({test.file for test in self.green.tests or () if test.id in self.tests})

    def holds_in(self, result: Result) -> bool:
        return not result.lacks(self.tests) if self.tests else result.passed


@dataclass
class Case:
    bench: Bench
    contract: Contract
    base: str
    candidate: str
    settings: Checks
    promises: Sequence[Promise] = ()
    claimed: Sequence[str] = ()
    freed_by_user: Sequence[str] = ()
    """The part of `may_change` that the user wrote. No agent can free protected files or keys."""
    merged: str | None = None
    """The user's commit that the candidate merges in. What fails there is not the candidate's fault."""
    findings: list[Finding] = field(default_factory=list)
    """Of the checks that have run so far."""
    transitions: list[Transition] = field(default_factory=list)
    """Set by the red check, for those after it."""

    @cached_property
    def change(self) -> Change:
        commands = [command for _, command in commanded(self.contract)]
        commands += filter(
            None, (self.settings.suite, self.settings.quick, *(p.criterion.command for p in self.promises))
        )
        return Change(self.bench.store, self.base, self.candidate, self.contract, commands)

    def run(self, commit: str, criterion: Criterion) -> Result:
        """Run a criterion's command, with the test files that belong to it."""
        assert criterion.command
        commit = self.bench.store.with_files(commit, criterion.files)
        return self.bench.run(commit, criterion.command, hidden=criterion.hidden)

    def under_old_tests(self, criterion: Criterion) -> Result:
        return self.run(self.change.old(paths_named(criterion.command or "")), criterion)

    def unstable(self, commit: str, command: str, tests: Collection[str]) -> set[str]:
        """Which of these tests get another id at every run, as a parameter that holds a time makes them."""
        suspects = {test for test in tests if "[" in test}
        again = self.bench.trial(commit, command).tests if suspects else None
        return suspects - {test.id for test in again} if again else set()

    def subject(self, transition: Transition) -> str:
        """The commit on which a transition's command is green."""
        if transition.criterion and transition.hidden:
            old = self.change.old(paths_named(transition.command))
            return self.bench.store.with_files(old, transition.criterion.files)
        return self.candidate

    def trial(self, transition: Transition, commit: str, seconds: float | None = None) -> Result:
        """An uncached run of just the tests that turned green, where the runner allows it."""
        only = [
            test for test in transition.green.tests or () if transition.narrow and test.id in transition.tests
        ]
        return self.bench.trial(
            commit, transition.command, only=only, seconds=seconds, hidden=transition.hidden
        )


Check = Callable[[Case], Iterable[Finding]]


def finding(check: str, result: Result, criterion: Criterion | None, summary: str | None = None) -> Finding:
    """A finding whose outcome is that of a criterion's command."""
    return Finding(
        check=check,
        outcome=result.outcome,
        summary=summary or result.summary,
        criterion=criterion and criterion.id,
        command=criterion and criterion.command,
        output=result.output,
        hidden=bool(criterion and criterion.hidden),
    )


def caveat(check: str, summary: str) -> Finding:
    return Finding(check=check, outcome="pass", summary=summary, caveat=True)


def only_looks(command: str) -> bool:
    """Whether the command inspects files and runs no code, so that it has no tests or runner to guard."""
    command = command.removeprefix("!").strip()
    return is_simple(command) and command.partition(" ")[0] in ("grep", "rg", "test", "[", "ls")


def found_nothing_to_run(result: Result) -> bool:
    return result.ran_no_test or result.exit == 127 or bool(_NO_SUCH_TARGET.search(result.output))
