"""Runs commands on commits, in a clean checkout that no agent has touched."""

import copy
import re
import threading
from collections.abc import Sequence

from signoff._checks.runners import RUNNERS, IncompleteReport, TestRun, read_tests
from signoff._core.commands import folders_entered
from signoff._core.errors import SignoffError
from signoff._core.parts import python_parts_inside
from signoff._core.results import Result, Test
from signoff._core.text import clip
from signoff._host.environment import Environment
from signoff._host.installer import failed_installs
from signoff._host.services import ServiceFailure, failure_in
from signoff._host.workspace import Workspace

MAX_OUTPUT = 12_000
_MAX_GREEN_RUNS = 16
"""For each suite, how many green runs are remembered."""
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
        self.workspace_kind = workspace
        self._proof_cache: dict[_Key, Result] | None = None
        self._flaky: dict[_Key, Result] = {}
        self._green_suites: dict[_Key, Result] = {}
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

    def run_linter(self, commit: str, command: str) -> Result:
        """Like `run`, but with all of the output, and no test runner's report."""
        if known := (self._proof_cache or {}).get(self._key(commit, command)):
            return known
        environment = self.environment
        with environment.pool.reserve(self.workspace_kind) as name:
            workspace = environment.workspace(name)
            failure = environment.prepare(
                workspace, commit, for_checks=True, folders=folders_entered(command)
            )
            env = environment.check_environment(workspace)
            result = failure or environment.run_check(
                workspace, command, env, seconds=None, may_read_hidden=False
            )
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
            of_this_suite = [other for other in self._green_suites if other[1] == suite]
            if len(of_this_suite) > _MAX_GREEN_RUNS:
                del self._green_suites[of_this_suite[0]]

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
        result, failure = self._run_with_services(commit, command, only, seconds, hidden)
        if failure is None:
            return result
        self.require_services(command)  # If they work without this commit's change, that is to blame.
        return Result(
            exit=result.exit or 1, output=f"{result.output}\n{failure.log}".strip(), error=failure.summary
        )

    def require_services(self, command: str = "true") -> None:
        """Raise SignoffError if a service fails while the command runs on the work that has shipped."""
        environment, repo = self.environment, self.store.repo
        commit = repo.tip() or repo.git.resolve("HEAD") or self.store.empty_commit
        if failure := self._run_with_services(commit, command, (), None, False)[1]:
            environment.require_room(failure.log)
            raise SignoffError(
                f"{failure.summary}. No attempt was counted for this. "
                f"See [services.{failure.name}] in signoff.toml\n{failure.log}".strip()
            )

    def _run_with_services(
        self, commit: str, command: str, only: Sequence[Test], seconds: float | None, hidden: bool
    ) -> tuple[Result, ServiceFailure | None]:
        """Run the command, and once more if a service failed: another program may have taken its port."""
        environment = self.environment
        with environment.pool.reserve(self.workspace_kind) as name:
            workspace = environment.workspace(name)
            for _ in range(2):
                result = self._run_in(workspace, commit, command, only, seconds, hidden)
                if not (failure := failure_in(workspace, environment.config.services, environment.secrets)):
                    break
        return result, failure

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
        if failure := environment.prepare(
            workspace, commit, for_checks=True, folders=folders_entered(command)
        ):
            return Result(exit=failure.exit, output=clip(failure.output, MAX_OUTPUT), error=failure.error)

        env, others = (
            environment.check_environment(workspace),
            python_parts_inside(environment.settings(commit), command),
        )
        run = TestRun(command, env, workspace.tree, workspace.scratch, workspace.new_files, only, others)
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
        explanations = failed_installs(workspace) if result.exit else []
        return Result(
            exit=result.exit,
            output="\n".join([clip(result.output, MAX_OUTPUT), *explanations]),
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
