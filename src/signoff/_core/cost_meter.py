"""Compares what has been spent with the limits."""

from collections.abc import Callable

from signoff._core.config import Limits
from signoff._core.errors import Halt, TaskOverBudget
from signoff._core.records import Spent


class CostMeter:
    def __init__(
        self, limits: Limits, spent: Callable[[], Spent], on_note: Callable[[str], object] = lambda text: None
    ) -> None:
        self._limits, self._spent, self._on_note = limits, spent, on_note
        self._warned_agents: set[str] = set()

    def check(self) -> None:
        """Raise Halt if the run's budget is used up."""
        limits = self._limits
        if reason := used_up(self._spent(), "", limits.usd, limits.tokens, limits.seconds):
            raise Halt("limit", reason)

    def check_task(self, spent: Spent) -> None:
        limits = self._limits
        if reason := used_up(spent, "task_", limits.task_usd, limits.task_tokens, limits.task_seconds):
            raise TaskOverBudget(reason)

    def warn_if_unreported(self, agent: str, usd: float | None, tokens: int) -> None:
        """Say, once for each agent, that it does not report the cost or the tokens that a budget needs."""
        limits = self._limits
        cost_unknown = (limits.usd or limits.task_usd) and usd is None
        tokens_unknown = (limits.tokens or limits.task_tokens) and not tokens
        if (cost_unknown or tokens_unknown) and agent not in self._warned_agents:
            self._warned_agents.add(agent)
            missing = "cost" if cost_unknown else "tokens"
            self._on_note(f"{agent} reports no {missing}, so that budget cannot stop it")


def used_up(
    spent: Spent, prefix: str, usd: float | None, tokens: int | None, seconds: float | None
) -> str | None:
    """Names the first limit that is reached. `prefix` starts the names of these limits in the settings."""
    for name, used, limit in (
        ("usd", spent.usd, usd),
        ("tokens", spent.tokens, tokens),
        ("seconds", spent.seconds, seconds),
    ):
        if limit is not None and used >= limit:
            return f"limits.{prefix}{name} is used up ({round(used, 2):,} of {limit:,})"
    return None
