"""Enforces the run's and each task's budget on agent calls."""

from signoff._agents.budget import exceeded_run_limit, exceeded_task_limit
from signoff._core.config import Limits
from signoff._core.errors import Halt, TaskOverBudget
from signoff._journal import Journal
from signoff._journal.calls import Reply


class CostMeter:
    def __init__(self, journal: Journal, limits: Limits) -> None:
        self._journal, self._limits = journal, limits
        self._warned_agents: set[str] = set()

    def check(self, task: str | None = None) -> None:
        # Raise if the run's budget or the task's budget is used up.
        runs = self._journal.runs
        if reason := exceeded_run_limit(runs.spent(), self._limits):
            raise Halt("limit", reason)
        if task and (reason := exceeded_task_limit(runs.spent_on(task), self._limits)):
            raise TaskOverBudget(reason)

    def warn_if_usage_unreported(self, reply: Reply) -> None:
        # Log a note, once per agent, if it does not report the cost or tokens that a budget needs.
        limits, usage = self._limits, reply.usage
        cost_unknown = (limits.usd or limits.task_usd) and usage.usd is None
        tokens_unknown = (limits.tokens or limits.task_tokens) and not usage.tokens_out
        if (cost_unknown or tokens_unknown) and not reply.fault and reply.agent not in self._warned_agents:
            self._warned_agents.add(reply.agent)
            self._journal.log(
                "note",
                f"{reply.agent} reports no {'cost' if cost_unknown else 'tokens'}, "
                "so that budget cannot stop it",
            )
