"""The interface that the support for each test runner implements."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from signoff._core.results import Test
from signoff._host.folders import read_regular

_MAX_REPORT_BYTES = 200 << 20


class IncompleteReport(Exception):
    """A test runner started, but its report is cut off or unreadable."""


@dataclass
class TestRun:
    """One run of a command in a checkout. Runners adjust it before it starts, and read it afterwards."""

    command: str
    env: dict[str, str]
    tree: Path
    scratch: Path
    new_files: Callable[[], list[str]]
    only: Sequence[Test] = ()
    """If not empty, the only tests that are needed. A runner that can skip the others does so."""
    other_python_parts: Sequence[str] = ()
    """Folders whose tests belong to another part's suite, with dependencies of their own."""
    output: str = ""
    skipped_by: Sequence[str] = ()

    def report_paths(self, pattern: str) -> list[Path]:
        return sorted((self.scratch / "reports").glob(pattern))

    def reports(self, pattern: str) -> Iterator[bytes]:
        return map(self.read, self.report_paths(pattern))

    def folders_noted_in(self, report: str) -> set[Path]:
        """The folders that a shim wrote into this report with `pwd -P`. The root stands for others."""
        noted = (Path(os.fsdecode(line)) for data in self.reports(report) for line in data.splitlines())
        return {
            path if path.is_relative_to(self.tree) and ".." not in path.parts else self.tree for path in noted
        }

    def read(self, path: Path) -> bytes:
        return read_regular(path, _MAX_REPORT_BYTES) or b""

    def relative(self, path: str) -> str:
        return path.removeprefix("file://").removeprefix(f"{self.tree}{os.sep}").removeprefix("./")

    def shim(self, program: str, script: str) -> None:
        """Put a shell script before `program` on PATH. It may change the arguments that the program gets."""
        if real := shutil.which(program, path=self.env["PATH"]):
            path = self.scratch / "bin" / program
            reports = shlex.quote(str(self.scratch / "reports"))
            path.write_text(f'#!/bin/sh\nreports={reports}\n{script}\nexec {shlex.quote(real)} "$@"\n')
            path.chmod(0o755)


@dataclass(frozen=True)
class TestRunner:
    prepare: Callable[[TestRun], None]
    read: Callable[[TestRun], list[Test] | None]
    suffixes: tuple[str, ...]
    force_failure: Callable[[str], tuple[str, set[str] | None]]
    """Rewrites a test file so that its tests run and then fail.

    Returns the new text and the names of the rewritten tests, or None for all of them.
    """
