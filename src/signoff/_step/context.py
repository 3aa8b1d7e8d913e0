"""The services and settings that one run works with."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from signoff._agents.role_client import RoleClient
from signoff._checks.check_runner import CheckRunner
from signoff._checks.context import CheckContext
from signoff._core.config import Checks, Config
from signoff._core.contract import Contract
from signoff._core.errors import Halt, TaskOverBudget
from signoff._core.records import Task
from signoff._host.repo import Repo
from signoff._host.slots import usable_cores
from signoff._host.store import Store
from signoff._journal import Journal
from signoff._journal.monitor import RunMonitor
from signoff._step.kept_proofs import KeptProofs
from signoff._step.options import StepOptions
from signoff._step.queue import MergeQueue
from signoff._step.reports import PeriodicReport


@dataclass(frozen=True)
class RunContext:
    journal: Journal
    config: Config
    runner: CheckRunner
    roles: RoleClient
    monitor: RunMonitor
    periodic_report: PeriodicReport
    options: StepOptions = field(default_factory=StepOptions)
    jobs: int = 1
    """How many jobs may run at once. They all share this context."""
    queue: MergeQueue = field(default_factory=MergeQueue)
    kept_proofs: KeptProofs = field(default_factory=KeptProofs)
    _reserved_rounds: dict[str, int] = field(default_factory=dict)
    """The tasks that have reserved a round, each with the number of rounds that it had used by then."""

    @property
    def store(self) -> Store:
        return self.runner.store

    @property
    def repo(self) -> Repo:
        return self.store.repo

    def settings(self, commit: str) -> Checks:
        return self.runner.environment.settings(commit)

    @property
    def may_run_checks_at_once(self) -> bool:
        return self.runner.environment.checks_are_isolated and not self.config.checks.serial

    def check_context(
        self,
        contract: Contract,
        base: str,
        candidate: str,
        task: Task | None = None,
        *,
        claimed: Sequence[str] = (),
    ) -> CheckContext:
        checks = self.journal.attempts.regression_checks()
        context = CheckContext(self.runner, contract, base, candidate, self.settings(base), checks, claimed)
        context.has_spare_core = self.may_run_checks_at_once and usable_cores() >= 2 * self.jobs
        if task is None:
            return context
        return replace(
            context,
            stated=self.journal.board.users_terms(task.id),
            authors=self.journal.board.authors_of_commands(task.id),
            users_open_checks=partial(self.journal.board.users_open_checks, but=task.id),
            only_user_grants=self.journal.has_typed_check(task.id),
            amendable=self.options.amendable,
        )

    def is_current(self, task: Task) -> bool:
        """False if the user has edited or dropped the task since it was read."""
        now = self.journal.board.get(task.id)
        return (now.version, now.after) == (task.version, task.after) and now.status in (
            "todo",
            "in_progress",
        )

    @contextmanager
    def reserve_round(self, task: Task) -> Iterator[None]:
        """Reserve a round for this task until it is charged, so that no two jobs take the last one."""
        runs = self.journal.runs
        while True:
            with self.journal.transaction():
                self.require_round(task)
                reserved = sum(
                    runs.spent_on(id).rounds == used for id, used in self._reserved_rounds.copy().items()
                )
                if runs.spent().rounds + reserved < self._allowed_rounds():
                    self._reserved_rounds[task.id] = runs.spent_on(task.id).rounds
                    break
            self.monitor.sleep_until(time.time() + 0.2)
        try:
            yield
        finally:
            del self._reserved_rounds[task.id]

    def _allowed_rounds(self) -> int:
        granted = self.journal.runs.granted_rounds()
        return self.config.limits.rounds if granted is None else granted

    def require_round(self, task: Task | None = None) -> None:
        runs, limits, allowed = self.journal.runs, self.config.limits, self._allowed_rounds()
        if runs.spent().rounds >= allowed:
            raise Halt("limit", f"the rounds are used up ({runs.spent().rounds} of {allowed})")
        if task and limits.task_rounds and runs.spent_on(task.id).rounds >= limits.task_rounds:
            raise TaskOverBudget(f"limits.task_rounds is used up ({limits.task_rounds})")
        self.roles.caller.check_budget(task.id if task else None, for_a_round=True)
