"""A tool: a name, a description and a schema for the model, and a function behind them."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError
from pydantic_core import to_json

from signoff._core.errors import UsageError
from signoff._core.model import explain
from signoff._core.records import Usage
from signoff._core.text import clip
from signoff._core.trace import TraceStep, usage_of

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

MAX_RESULT = 200_000
MAX_IMAGE = 3_500_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

Picture = tuple[str, str]
"""A media type, and the data in base64."""


class ToolError(Exception):
    """The call found nothing, or cannot be made. The message tells the model what to do about it."""


@dataclass(frozen=True)
class Outcome:
    text: str
    failed: bool = False
    usage: Usage | None = None
    """The usage of another agent that this tool called."""
    images: tuple[Picture, ...] = ()

    def applied_to(self, step: TraceStep) -> TraceStep:
        spent = [step, TraceStep(number=0, **self.usage.model_dump())] if self.usage else [step]
        return step._with(result=self.text, failed=self.failed, **usage_of(spent).model_dump())


class Tool:
    """A typed function as a tool. Its docstring and signature are what the model is told.

    An `irreversible` tool waits for approval, and runs at most once per run with the same arguments.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        irreversible: bool = False,
    ) -> None:
        import pydantic_ai

        self.name = name or getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", self.name, re.A):
            raise UsageError(f"{self.name!r} cannot name a tool; pass Tool(..., name=...) a plain word")
        try:
            schema = pydantic_ai.Tool(function, takes_ctx=False, name=self.name).function_schema
        except (pydantic_ai.UserError, TypeError, NameError) as error:
            raise UsageError(f"the signature of {self.name} cannot be offered to a model: {error}") from error
        self.description = description or schema.description or ""
        if not self.description:
            raise UsageError(f"the tool {self.name} needs a docstring that tells the model what it does")
        self.irreversible = irreversible
        self._function, self._schema = function, schema.json_schema
        self._validate: Callable[[dict[str, Any]], dict[str, Any]] = schema.validator.validate_python

    @classmethod
    def _with_schema(
        cls, function: Callable[..., Any], name: str, description: str, schema: dict[str, Any]
    ) -> Self:
        """Build a tool from a given JSON Schema, for a function that validates its own arguments."""
        tool = cls.__new__(cls)
        tool.name, tool.description, tool.irreversible = name, description, False
        tool._function, tool._schema, tool._validate = function, schema, dict
        return tool

    def _problem_with(self, arguments: dict[str, Any]) -> str | None:
        try:
            self._validate(arguments)
        except ValidationError as error:
            return f"Wrong arguments: {explain(error)}. {self.name} takes: {self._parameters()}"
        return None

    def _parameters(self) -> str:
        required = self._schema.get("required", ())
        names = (name if name in required else f"{name}?" for name in self._schema.get("properties", ()))
        return ", ".join(names) or "nothing"

    def _call(self, arguments: dict[str, Any], portal: "BlockingPortal") -> Outcome:
        try:
            value = self._function(**self._validate(arguments))
            if inspect.isawaitable(value):
                value = portal.call(lambda: value)
        except ToolError as miss:
            return Outcome(str(miss), failed=True)
        except Exception as error:  # The model is shown any error that a tool raises.
            return Outcome(clip(f"{type(error).__name__}: {error}", MAX_RESULT), failed=True)
        if isinstance(value, Outcome):
            return value
        if value is None or (isinstance(value, str) and not value.strip()):
            return Outcome(f"{self.name} ran, and returned nothing.")
        return Outcome(clip(_as_text(value), MAX_RESULT))


def _as_text(value: Any) -> str:
    try:
        return value if isinstance(value, str) else to_json(value, fallback=str).decode()
    except ValueError:
        return repr(value)
