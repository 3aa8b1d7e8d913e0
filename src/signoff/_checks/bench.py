"""Running commands on commits, in a clean checkout that no agent has touched."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from signoff._checks.runners import RUNNERS, IncompleteReport, Run, read_tests
from signoff._core.results import Result, Test
from signoff._core.text import clip, digest
from signoff._host.site import Site
from signoff._host.workspace import Workspace
from signoff._journal import Journal

MAX_OUTPUT = 12_000
_SMALL = 2000
_REMEMBERED = {"small": 4096, "large": 64}
"""A suite's result names every test. That of a done task's check is small, and there are many."""


class Bench:
    """Caches by tree and command. Only passes outlive the run, since a failure may be the machine's."""

    def __init__(self, site: Site, journal: Journal, workspace: str = "proof") -> None:
        self.site, self.store, self._journal = site, site.store, journal
        self._kind = workspace
        self._recent: dict[str, OrderedDict[str, Result]] = {size: OrderedDict() for size in _REMEMBERED}
        self._recalling = threading.Lock()
        self._settings = site.config.checks.model_dump_json() + repr(site.granted) + site.sandbox.name

    def run(self, commit: str, command: str, *, hidden: bool = False) -> Result:
        key = self._key(commit, command)
        with self._recalling:
            for recent in self._recent.values():
                if key in recent:
                    recent.move_to_end(key)
                    return recent[key]
        if stored := self._journal.value("SELECT result FROM results WHERE key = ?", key):
            return Result.model_validate_json(stored)
        return self.rerun(commit, command, hidden=hidden)

    def rerun(self, commit: str, command: str, *, hidden: bool = False) -> Result:
        result = self.trial(commit, command, hidden=hidden)
        self.remember(commit, command, result)
        return result

    def remember(self, commit: str, command: str, result: Result) -> None:
        key, stored, journal = self._key(commit, command), result.model_dump_json(), self._journal
        size = "small" if len(stored) <= _SMALL else "large"
        with journal.transaction(), self._recalling:
            for recent in self._recent.values():
                recent.pop(key, None)
            self._recent[size][key] = result
            if len(self._recent[size]) > _REMEMBERED[size]:
                self._recent[size].popitem(last=False)
            journal.run("DELETE FROM results WHERE key = ?", key)
            if result.passed:
                newest = journal.insert("results", key=key, result=stored)
                too_old = "DELETE FROM results WHERE rowid <= ? OR (rowid = ? AND length(result) > ?)"
                journal.run(too_old, newest - _REMEMBERED["small"], newest - _REMEMBERED["large"], _SMALL)

    def trial(
        self,
        commit: str,
        command: str,
        *,
        only: Sequence[Test] = (),
        seconds: float | None = None,
        hidden: bool = False,
    ) -> Result:
        """Run without the cache. `hidden` lets the command see the files of hidden checks."""
        with self.site.pool.lend(self._kind) as name:
            return self._trial(self.site.workspace(name), commit, command, only, seconds, hidden)

    def _trial(
        self,
        workspace: Workspace,
        commit: str,
        command: str,
        only: Sequence[Test],
        seconds: float | None,
        hidden: bool,
    ) -> Result:
        site = self.site
        if failure := site.prepare(workspace, commit, for_checks=True):
            trouble = f"`setup` failed: {failure.summary}"
            return Result(exit=failure.exit, output=clip(failure.output, MAX_OUTPUT), trouble=trouble)

        env = site.check_environment(workspace)
        run = Run(command, env, workspace.tree, workspace.scratch, workspace.new_files, only)
        for runner in RUNNERS:
            runner.arm(run)
        result = site.run_check(workspace, run.command, run.env, seconds=seconds, unseal=hidden)
        run.output, trouble, tests = result.output, result.trouble, None
        try:
            tests = read_tests(run)
        except IncompleteReport:
            trouble = trouble or f"the test runner ended without a complete report (exit code {result.exit})"
        output = clip(result.output, MAX_OUTPUT)
        return Result(
            exit=result.exit,
            output=output,
            seconds=result.seconds,
            tests=tests,
            skipped_by=frozenset(run.skipped_by),
            trouble=trouble,
        )

    def _key(self, commit: str, command: str) -> str:
        return digest(f"{self.store.tree(commit)} {command} {self._settings}")
