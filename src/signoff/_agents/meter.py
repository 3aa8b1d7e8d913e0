"""Holding agent calls to the budgets."""

from signoff._agents.budget import exceeded_run_limit, exceeded_task_limit
from signoff._core.config import Limits
from signoff._core.errors import Halt, TaskOverBudget
from signoff._journal import Journal
from signoff._journal.calls import Reply


class CostMeter:
    def __init__(self, journal: Journal, limits: Limits) -> None:
        self._journal, self._limits = journal, limits
        self._unmetered: set[str] = set()

    def check(self, task: str | None = None) -> None:
        runs = self._journal.runs
        if reason := exceeded_run_limit(runs.spent(), self._limits):
            raise Halt("limit", reason)
        if task and (reason := exceeded_task_limit(runs.spent_on(task), self._limits)):
            raise TaskOverBudget(reason)

    def warn_if_blind(self, reply: Reply) -> None:
        limits, usage = self._limits, reply.usage
        money = (limits.usd or limits.task_usd) and usage.usd is None
        tokens = (limits.tokens or limits.task_tokens) and not usage.tokens_out
        if (money or tokens) and not reply.fault and reply.agent not in self._unmetered:
            self._unmetered.add(reply.agent)
            self._journal.log(
                "note",
                f"{reply.agent} reports no {'cost' if money else 'tokens'}, so that budget cannot stop it",
            )
