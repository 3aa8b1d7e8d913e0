"""Takes the tracker's token out of the environment, so that no process that signoff starts inherits it."""

import os
import re

from signoff._core.config import Config
from signoff._core.errors import UsageError
from signoff._host.repo import Repo


def take_token(repo: Repo, config: Config, name: str) -> str:
    """Raises UsageError if an agent or a check could get it anyway."""
    if not (token := os.environ.get(name, "").strip()):
        raise UsageError(f"${name} is not set; tracker.token_env names it as the variable with the token")
    if not re.fullmatch(r"[!-~]{8,}", token):
        raise UsageError(f"${name} does not hold a token: one has 8 or more characters, and no spaces")
    holders = {other for other, value in os.environ.items() if token in value}
    agents = config.agents.values()
    servers = (*config.mcp.values(), *(server for agent in agents for server in agent.mcp.values()))
    granted = {*config.checks.env, *(agent.api_key_env for agent in agents)}
    granted.update(*(agent.env for agent in agents), *(server.env for server in servers))
    if shared := sorted(holders & granted):
        raise UsageError(
            f"${shared[0]} holds the tracker's token, and signoff.toml passes it to agents or checks; "
            "give them a token of their own"
        )
    readable = [repo.common_dir / "config", *(repo.root / path for path in config.checks.copy_)]
    for path in readable:
        if path.is_file() and token.encode() in path.read_bytes():
            raise UsageError(f"{path} holds the tracker's token, and agents can read that; take it out")
    for other in holders:
        del os.environ[other]
    return token
