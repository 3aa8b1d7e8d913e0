"""Runs commands on commits, each once within the proof of a candidate."""

import copy
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from signoff._checks.execution import Executor, Request
from signoff._checks.recorded_runs import RecordedRuns
from signoff._checks.runners import WHOLE, Narrowing
from signoff._core.results import Result
from signoff._host.build_output import BuildOutput
from signoff._host.environment import Environment
from signoff._host.pool import holding

_Key = tuple[str, str, Narrowing, int]
"""A tree, a command, which of its tests ran, and the number of the repeat."""


@dataclass
class _ProofCache:
    results: dict[Hashable, Result] = field(default_factory=dict)
    locks: dict[Hashable, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))
    """A thread that needs a result waits for the one that is getting it."""


class CheckRunner:
    """Runs a command on a commit, with a cache.

    A command may read anything on the machine, so `run` reuses its result only within one proof.
    """

    def __init__(self, environment: Environment, workspace: str = "proof", *, jobs: int = 1) -> None:
        self.environment, self.store = environment, environment.store
        self.workspace_kind = workspace
        self.recorded = RecordedRuns(jobs)
        self._executor = Executor(environment, workspace, BuildOutput())
        self._cache: _ProofCache | None = None
        self._flaky: dict[_Key, Result] = {}

    def for_one_proof(self) -> "CheckRunner":
        """Returns a runner that runs each command once for each tree, or `self` if it is one already."""
        if self._cache is not None:
            return self
        runner = copy.copy(self)
        runner._cache = _ProofCache()
        return runner

    def with_poll(self, on_poll: Callable[[], None]) -> "CheckRunner":
        """A runner with the same cache, for another thread. `on_poll` may end any of its runs by raising."""
        runner = copy.copy(self)
        runner.environment = self.environment.with_poll(on_poll)
        runner._executor = replace(self._executor, environment=runner.environment)
        return runner

    def run(
        self,
        commit: str,
        command: str,
        *,
        only: Narrowing = WHOLE,
        hidden: bool = False,
        seconds: float | None = None,
    ) -> Result:
        return self.answer(Request(commit, command, only, seconds, hidden))

    def answer(self, request: Request, repeat: int = 0) -> Result:
        """Each number in `repeat` stands for a run of its own."""
        key = self._key(request.commit, request.command, request.only, repeat)
        return self._flaky.get(key) or self._once(key, lambda: self._executor.run(request))

    def cached(self, commit: str, command: str) -> Result | None:
        """What `run` would return without running anything."""
        key = self._key(commit, command)
        return self._flaky.get(key) or (self._cache.results.get(key) if self._cache else None)

    def rerun(self, commit: str, command: str, *, only: Narrowing = WHOLE, hidden: bool = False) -> Result:
        """Run the command even if its result is cached, and cache the new result."""
        result = self._executor.run(Request(commit, command, only, hidden=hidden))
        self.remember(commit, command, result, only)
        return result

    def remember(self, commit: str, command: str, result: Result, only: Narrowing = WHOLE) -> None:
        if self._cache:
            self._cache.results[self._key(commit, command, only)] = result

    def run_uncached(
        self, commit: str, command: str, *, seconds: float | None = None, hidden: bool = False
    ) -> Result:
        """Run without the cache. `hidden` lets the command see the files of hidden checks."""
        return self.run_request(Request(commit, command, seconds=seconds, hidden=hidden))

    def run_request(self, request: Request) -> Result:
        """Like `answer`, but without the cache."""
        return self._executor.run(request)

    def run_linter(self, commit: str, command: str) -> Result:
        """Like `run`, but with all of the output, and no test runner's report."""
        return self._once(self._key(commit, command), lambda: self._executor.run_linter(commit, command))

    def mark_flaky(self, commit: str, command: str, result: Result) -> None:
        """Make `run` return this failure from here on, so that retries cannot pass the tree by luck."""
        self._flaky[self._key(commit, command)] = result

    def record(self, commit: str, command: str, result: Result) -> None:
        """Keep the result of a whole command for later proofs, in which the commit may be the base."""
        self.recorded.keep(self.store.tree(commit), {command: result})

    def record_of(self, commit: str, command: str) -> Result | None:
        """An earlier result. It says which tests to expect, but may be stale."""
        return self.recorded.of(self.store.tree(commit)).get(command)

    def require_services(self) -> None:
        self._executor.require_services()

    def _once(self, key: _Key, run: Callable[[], Result]) -> Result:
        if self._cache is None:
            return run()
        with holding(self._cache.locks[key], self.environment.on_poll):
            if key not in self._cache.results:
                self._cache.results[key] = run()
            return self._cache.results[key]

    def _key(self, commit: str, command: str, only: Narrowing = WHOLE, repeat: int = 0) -> _Key:
        return self.store.tree(commit), command, only, repeat
