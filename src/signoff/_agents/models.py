"""Models behind an API, through pydantic-ai's model layer. Importing this takes seconds."""

import os
import time
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class

from signoff._agents.backend import fault_for_status
from signoff._core.config import AgentConfig
from signoff._core.errors import UsageError
from signoff._core.text import line
from signoff._journal.calls import Fault, FaultKind

_NO_KEY = "no-key"


def open_model(agent: AgentConfig) -> Model:
    """The model that `model = "PROVIDER:NAME"` names. A `base_url` gets no key but `api_key_env`."""
    options: dict[str, Any] = {"base_url": agent.base_url, "api_key": _NO_KEY} if agent.base_url else {}
    if agent.api_key_env:
        if not os.environ.get(agent.api_key_env):
            raise UsageError(f"the variable {agent.api_key_env} is not set")
        options["api_key"] = os.environ[agent.api_key_env]

    def provider(name: str) -> Provider[Any]:
        return infer_provider_class(name)(**options)

    if ":" not in (agent.model or ""):
        raise UsageError('an `api` agent needs model = "PROVIDER:NAME", such as "openai-chat:some-model"')
    try:
        return infer_model(agent.model or "", provider)
    except (exceptions.UserError, ImportError, TypeError, ValueError) as error:
        raise UsageError(f"the model {agent.model} cannot be used: {line(str(error), 400)}") from error


def fault_of(error: exceptions.AgentRunError) -> Fault:
    """What a failed request means for the run."""
    kind: FaultKind = "failed"
    wait = None
    if isinstance(error, exceptions.ModelQuotaExceededError | exceptions.ModelAuthenticationError):
        kind = "refused"
    elif isinstance(error, exceptions.ModelAPIError):
        kind, wait = fault_for_status(getattr(error, "status_code", None)), error.retry_after
    return Fault(kind=kind, message=line(str(error), 400), retry_at=wait and time.time() + wait)
