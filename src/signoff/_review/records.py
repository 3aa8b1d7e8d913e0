"""What `check` found."""

from typing import Literal

from signoff._core.model import Frozen

Verdict = Literal["ok", "changed", "failed"]
EXIT_CODES: dict[Verdict, int] = {"ok": 0, "changed": 4, "failed": 1}


class Remark(Frozen):
    """One thing that `check` found, at a line of the change if it has one."""

    text: str
    path: str = ""
    line: int = 0
    output: str = ""


class ChangedTest(Frozen):
    """An existing test, or a file that decides how tests run, which the change does not leave as it was."""

    change: Literal["changed", "skipped", "removed"]
    name: str
    path: str = ""
    line: int = 0
    old: str = ""
    new: str = ""


class Review(Frozen):
    """The verdict is "failed" with `problems`, and else "changed" if a person has something to judge."""

    verdict: Verdict = "ok"
    base: str
    revision: str | None
    """None for the uncommitted work."""
    files: int = 0
    problems: tuple[Remark, ...] = ()
    """Regressions and tampering."""
    to_judge: tuple[Remark, ...] = ()
    """What passes only because expectations or settings were changed."""
    changed_tests: tuple[ChangedTest, ...] = ()
    old_tests_pass: bool | None = None
    """Whether the tests that passed at the base still do, in their old versions. None if none could run."""
    red_to_green: tuple[str, ...] = ()
    unnoticed: tuple[Remark, ...] = ()
    """Changed code that can be disabled or undone without any test failing."""
    held: tuple[str, ...] = ()
    """The suites and linters that are no worse."""
    notes: tuple[str, ...] = ()
    """What was not guarded."""
