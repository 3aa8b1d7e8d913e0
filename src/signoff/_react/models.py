"""Models behind an API, through pydantic-ai's model layer. Importing this takes seconds."""

import os
import re
import time
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class

from signoff._core.config import AgentConfig
from signoff._core.errors import UsageError
from signoff._core.faults import Fault, FaultKind, fault_for_status
from signoff._core.text import one_line
from signoff._react.providers import naming_problem

_NO_KEY = "no-key"
_PROVIDERS = '. Begin it with anthropic:, openai: or google:, or for a local server write "openai-chat:{}"'
_NOT_FOUND = (
    '. Check the model\'s name; a local server needs "openai-chat:NAME", and most a base_url ending in /v1'
)
_REFUSALS = (exceptions.ModelQuotaExceededError, exceptions.ModelAuthenticationError, exceptions.UserError)


def open_model(agent: AgentConfig) -> Model:
    """The model that `model = "PROVIDER:NAME"` names. A `base_url` gets no key but `api_key_env`."""
    options: dict[str, Any] = {"base_url": agent.base_url, "api_key": _NO_KEY} if agent.base_url else {}
    if agent.api_key_env:
        if not os.environ.get(agent.api_key_env):
            raise UsageError(f"the variable {agent.api_key_env} is not set")
        options["api_key"] = os.environ[agent.api_key_env]

    def provider(name: str) -> Provider[Any]:
        return infer_provider_class(name)(**options)

    if problem := naming_problem(agent):
        raise UsageError(f"an `api` agent {problem}")
    try:
        return infer_model(agent.model or "", provider)
    except (exceptions.UserError, ImportError, TypeError, ValueError) as error:
        hint = _PROVIDERS.format(agent.model) if "Unknown provider" in str(error) else ""
        raise UsageError(
            f"the model {agent.model} cannot be used: {one_line(str(error), 400)}{hint}"
        ) from error


def fault_of(error: Exception, address: str | None = None) -> Fault:
    """What a failed request means for the run. `address` is where it went."""
    kind: FaultKind = "failed"
    wait, status = None, getattr(error, "status_code", None)
    if isinstance(error, _REFUSALS):
        kind = "refused"
    elif isinstance(error, exceptions.ModelAPIError):
        kind, wait = fault_for_status(status), error.retry_after
    elif not isinstance(error, exceptions.AgentRunError):
        kind = "transient"
    server = re.sub(r"//[^/]*@", "//", address) if address else "the provider"
    message = one_line(_in_words(error, server), 400).rstrip(".") + (_NOT_FOUND if status == 404 else "")
    return Fault(kind=kind, message=message, retry_at=wait and time.time() + wait)


def _in_words(error: Exception, server: str) -> str:
    if isinstance(error, exceptions.ModelHTTPError):
        said = error.body
        while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
            said = inner
        return f"{server} answered {error.status_code}: {said}"
    if isinstance(error, exceptions.ModelConnectionError):
        return f"no answer from {server}: {error}"
    if isinstance(error, exceptions.UserError):
        return str(error)
    return f"the response of {server} cannot be used: {str(error) or type(error).__name__}"
