"""The base class of every record, and readable messages for validation errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from signoff._core.errors import UsageError

_PLAIN_MESSAGES = {
    "tuple_type": 'must be a list, such as ["a", "b"]',
    "string_too_short": "must not be empty",
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def _with(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. The new values are not validated."""
        return self.model_copy(update=changes)


def explain(error: ValidationError) -> str:
    """Say what is wrong and where, without repeating the input."""
    problems = []
    for item in error.errors()[:5]:
        where = ".".join(str(part) for part in item["loc"])
        message = _PLAIN_MESSAGES.get(item["type"]) or item["msg"].removeprefix("Value error, ")
        problems.append(f"{where}: {message}" if where else message)
    return "; ".join(problems)


@contextmanager
def user_input() -> Iterator[None]:
    """Turn a ValidationError raised in the block into a UsageError."""
    try:
        yield
    except ValidationError as error:
        raise UsageError(explain(error)) from error
