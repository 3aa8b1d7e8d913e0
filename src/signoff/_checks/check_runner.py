"""Runs commands on commits, in a clean checkout that no agent has touched."""

import copy
import re
import threading
from collections import OrderedDict
from collections.abc import Sequence

from signoff._checks.runners import RUNNERS, IncompleteReport, TestRun, read_tests
from signoff._core.results import Result, Test
from signoff._core.text import clip
from signoff._host.environment import Environment
from signoff._host.workspace import Workspace

MAX_OUTPUT = 12_000
_MAX_GREEN_SUITES = 16
_NO_NETWORK = re.compile(
    r"(?i)failure in name resolution|name or service not known|network is unreachable|could not resolve host"
    r"|ENETUNREACH|EAI_AGAIN|getaddrinfo ENOTFOUND|failed to lookup address|dial tcp: lookup"
    r"|UnknownHostException"
)

_Key = tuple[str, str]
"""A tree and a command."""


class CheckRunner:
    """Runs a command on a commit, with a cache.

    A command may read anything on the machine, so its result is reused only within one proof.
    """

    def __init__(self, environment: Environment, workspace: str = "proof") -> None:
        self.environment, self.store = environment, environment.store
        self._workspace_kind = workspace
        self._proof_cache: dict[_Key, Result] | None = None
        self._flaky: dict[_Key, Result] = {}
        self._green_suites: OrderedDict[_Key, Result] = OrderedDict()
        self._suites_lock = threading.Lock()

    def for_one_proof(self) -> "CheckRunner":
        """Returns a runner that runs each command once for each tree, or `self` if it is one already."""
        if self._proof_cache is not None:
            return self
        runner = copy.copy(self)
        runner._proof_cache = {}
        return runner

    def run(self, commit: str, command: str, *, hidden: bool = False, seconds: float | None = None) -> Result:
        key = self._key(commit, command)
        known = self._flaky.get(key) or (self._proof_cache or {}).get(key)
        return known or self.rerun(commit, command, hidden=hidden, seconds=seconds)

    def rerun(
        self, commit: str, command: str, *, hidden: bool = False, seconds: float | None = None
    ) -> Result:
        """Run the command even if its result is cached, and cache the new result."""
        result = self.run_uncached(commit, command, hidden=hidden, seconds=seconds)
        self.remember(commit, command, result)
        return result

    def remember(self, commit: str, command: str, result: Result) -> None:
        if self._proof_cache is not None:
            self._proof_cache[self._key(commit, command)] = result

    def mark_flaky(self, commit: str, command: str, result: Result) -> None:
        """Make `run` return this failure from here on, so that retries cannot pass the tree by luck."""
        self._flaky[self._key(commit, command)] = result

    def keep_if_green(self, commit: str, suite: str, result: Result) -> None:
        with self._suites_lock:
            self._green_suites.pop(key := self._key(commit, suite), None)
            if result.passed:
                self._green_suites[key] = result
            if len(self._green_suites) > _MAX_GREEN_SUITES:
                self._green_suites.popitem(last=False)

    def cached_green(self, commit: str, suite: str) -> Result | None:
        """Returns an earlier green run of the suite. It says which tests to expect, but may be stale."""
        return self._green_suites.get(self._key(commit, suite))

    def run_uncached(
        self,
        commit: str,
        command: str,
        *,
        only: Sequence[Test] = (),
        seconds: float | None = None,
        hidden: bool = False,
    ) -> Result:
        """Run without the cache. `hidden` lets the command see the files of hidden checks."""
        with self.environment.pool.reserve(self._workspace_kind) as name:
            return self._run_in(self.environment.workspace(name), commit, command, only, seconds, hidden)

    def _run_in(
        self,
        workspace: Workspace,
        commit: str,
        command: str,
        only: Sequence[Test],
        seconds: float | None,
        hidden: bool,
    ) -> Result:
        environment = self.environment
        if failure := environment.prepare(workspace, commit, for_checks=True):
            error = f"`setup` failed: {failure.summary}"
            return Result(exit=failure.exit, output=clip(failure.output, MAX_OUTPUT), error=error)

        env = environment.check_environment(workspace)
        run = TestRun(command, env, workspace.tree, workspace.scratch, workspace.new_files, only)
        for runner in RUNNERS:
            runner.prepare(run)
        result = environment.run_check(
            workspace, run.command, run.env, seconds=seconds, may_read_hidden=hidden
        )
        run.output, error, tests = result.output, result.error, None
        try:
            tests = read_tests(run)
        except IncompleteReport:
            error = error or f"the test runner ended without a complete report (exit code {result.exit})"
        output = clip(result.output, MAX_OUTPUT)
        return Result(
            exit=result.exit,
            output=output,
            seconds=result.seconds,
            tests=tests,
            skipped_by=frozenset(run.skipped_by),
            error=error,
            offline=bool(
                result.exit and environment.checks_are_offline and _NO_NETWORK.search(result.output)
            ),
        )

    def _key(self, commit: str, command: str) -> _Key:
        return self.store.tree(commit), command
