"""Derives the provider and the API key's variable from a model's name. This module is quick to import."""

import os
import re

from signoff._core.config import AgentConfig

CLIENT_PACKAGES = {"ANTHROPIC": "anthropic", "OPENAI": "openai", "GOOGLE": "google.genai"}


def provider_of(agent: AgentConfig) -> str:
    return (agent.model or "").partition(":")[0].partition("-")[0].upper()


def _default_key_names(agent: AgentConfig) -> list[str]:
    if agent.base_url or agent.api_key_env:
        return []
    return [f"{provider_of(agent)}_API_KEY", *(["GEMINI_API_KEY"] if provider_of(agent) == "GOOGLE" else [])]


def variables_for(agent: AgentConfig) -> list[str]:
    """Return the names of the environment variables that the agent needs."""
    for_servers = [name for server in agent.mcp.values() for name in server.env]
    return [*_default_key_names(agent), f"{provider_of(agent)}_BASE_URL", *for_servers]


def naming_problem(agent: AgentConfig) -> str | None:
    if not re.fullmatch(r"[^:]+:.+", agent.model or ""):
        return 'needs model = "PROVIDER:NAME", such as "anthropic:claude-sonnet-5-5" or "openai-chat:NAME"'
    if agent.base_url and not re.fullmatch(
        r"(?i)https?://(\S*@)?([\w.-]+|\[\S+\])(:\d+)?(/\S*)?", agent.base_url
    ):
        return 'needs a base_url such as "http://127.0.0.1:8000/v1"'
    return None


def model_problem(agent: AgentConfig) -> str | None:
    """Return what is missing for a call, as far as can be told without importing pydantic-ai."""
    if problem := naming_problem(agent):
        return problem
    keys, provider = _default_key_names(agent), provider_of(agent)
    if keys and provider in CLIENT_PACKAGES and not any(map(os.environ.get, [*keys, f"{provider}_BASE_URL"])):
        return f"needs the variable {keys[0]}, which is not set"
    return None
