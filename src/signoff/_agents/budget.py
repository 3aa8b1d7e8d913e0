"""Compares spending with the limits. Each function returns a message if a limit is reached."""

from signoff._core.config import Limits
from signoff._core.records import Spent


def exceeded_run_limit(spent: Spent, limits: Limits) -> str | None:
    return _exceeded(spent, "", limits.usd, limits.tokens, limits.seconds)


def exceeded_task_limit(spent: Spent, limits: Limits) -> str | None:
    return _exceeded(spent, "task_", limits.task_usd, limits.task_tokens, limits.task_seconds)


def _exceeded(
    spent: Spent, prefix: str, usd: float | None, tokens: int | None, seconds: float | None
) -> str | None:
    for name, used, limit in (
        ("usd", spent.usd, usd),
        ("tokens", spent.tokens, tokens),
        ("seconds", spent.seconds, seconds),
    ):
        if limit is not None and used >= limit:
            return f"limits.{prefix}{name} is used up ({round(used, 2):,} of {limit:,})"
    return None
