"""Running commands on commits, in a clean checkout that no agent has touched."""

from collections import OrderedDict
from collections.abc import Sequence

from signoff._checks.runners import RUNNERS, IncompleteReport, Run, read_tests
from signoff._core.results import Result, Test
from signoff._core.text import clip, digest
from signoff._host.site import Site
from signoff._host.workspace import Workspace
from signoff._journal import Journal

MAX_OUTPUT = 12_000
_REMEMBERED = 64


class Bench:
    """Caches by tree and command. Only passes outlive the run, since a failure may be the machine's."""

    def __init__(self, site: Site, journal: Journal, workspace: str = "proof") -> None:
        self.site, self.store, self._journal = site, site.store, journal
        self._kind = workspace
        self._recent: OrderedDict[str, Result] = OrderedDict()
        self._settings = site.config.checks.model_dump_json() + repr(site.granted) + site.sandbox.name

    def run(self, commit: str, command: str, *, hidden: bool = False) -> Result:
        key = self._key(commit, command)
        with self._journal.transaction():
            if key not in self._recent and (
                stored := self._journal.value("SELECT result FROM results WHERE key = ?", key)
            ):
                self._recent[key] = Result.model_validate_json(stored)
            if key in self._recent:
                self._recent.move_to_end(key)
                return self._recent[key]
        return self.rerun(commit, command, hidden=hidden)

    def rerun(self, commit: str, command: str, *, hidden: bool = False) -> Result:
        result = self.trial(commit, command, hidden=hidden)
        self.remember(commit, command, result)
        return result

    def remember(self, commit: str, command: str, result: Result) -> None:
        key = self._key(commit, command)
        with self._journal.transaction():
            self._recent[key] = result
            while len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
            self._journal.run("DELETE FROM results WHERE key = ?", key)
            if result.passed:
                newest = self._journal.insert("results", key=key, result=result.model_dump_json())
                self._journal.run("DELETE FROM results WHERE rowid <= ?", newest - _REMEMBERED)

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
        if failure := site.prepare(workspace, commit):
            trouble = f"`setup` failed: {failure.summary}"
            return Result(exit=failure.exit, output=clip(failure.output, MAX_OUTPUT), trouble=trouble)

        def new_files() -> list[str]:
            return sorted(set(workspace.untracked()) - set(workspace.note("kept")))

        run = Run(
            command, site.check_environment(workspace), workspace.tree, workspace.scratch, new_files, only
        )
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
