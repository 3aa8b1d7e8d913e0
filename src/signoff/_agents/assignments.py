"""Which agent plays which role."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from signoff._agents.backends import BACKENDS
from signoff._agents.backends.base import Backend
from signoff._core.config import ROLES, AgentConfig, Config, Role
from signoff._core.errors import UsageError
from signoff._core.files import is_code
from signoff._core.table import nearest
from signoff._react.providers import model_problem


class NoAgentError(UsageError):
    """No agent is configured, and signoff never picks one unasked."""

    def __init__(self, found: list[str]) -> None:
        self.found = found
        super().__init__(
            f"no agent is chosen, and signoff never spends unasked. Found: {', '.join(found)}. "
            f'Pass `--agent {found[0]}`, or set default = "{found[0]}" under [roles] in signoff.toml'
            if found
            else "no agent is configured, and no agent's CLI is on PATH. With an API key, pass "
            "`--agent api:PROVIDER:MODEL`, such as api:anthropic:claude-sonnet-5-5; "
            "or add an agent to signoff.toml"
        )


@dataclass(frozen=True)
class NamedAgent:
    name: str
    config: AgentConfig

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.config.kind]

    @property
    def program(self) -> str | None:
        found = shutil.which(self.backend.program(self.config))
        return found and os.path.abspath(found)


def installed_agents() -> list[str]:
    return [
        kind
        for kind in BACKENDS
        if BACKENDS[kind].tested and NamedAgent(kind, AgentConfig(kind=kind)).program
    ]


class AgentAssignments:
    def __init__(self, config: Config, root: Path, chosen: str | None = None) -> None:
        """`chosen` is this run's agent. It plays the executor, and every role that has no other."""
        self._config, self._root = config, root
        roles = config.roles
        only = tuple(config.agents) if len(config.agents) == 1 else ()
        default = (chosen,) if chosen else roles.default or roles.executor[:1] or only
        executor = default if chosen else roles.executor or default
        if not default:
            raise NoAgentError([*config.agents, *installed_agents()])
        available = (*roles.default, *roles.executor, *config.agents)
        auditor = roles.auditor or self._other(available, executor[0]) or default
        names: dict[Role, Sequence[str]] = {
            "executor": executor,
            "auditor": auditor,
            "manager": roles.manager or default,
            "examiner": roles.examiner or auditor,
            "supervisor": roles.supervisor or roles.manager or executor[-1:],
            "reviewer": roles.reviewer
            or self._other((*auditor, *default, *executor, *config.agents), auditor[0]),
            "planner": roles.planner or roles.manager or default,
            "critic": roles.critic or auditor,
            "researcher": default if chosen else roles.researcher or executor,
            "red": roles.red or auditor,
            "coordinator": roles.coordinator or roles.manager or default,
            "green": roles.green or executor,
            "refactor": roles.refactor or executor,
        }
        self._agents = {role: [self.named(name) for name in names[role]] for role in ROLES}
        if roles.reviewer[:1] == tuple(auditor[:1]):
            raise UsageError("roles.reviewer must be another agent than the auditor")
        for name, server in config.mcp.items():
            for role in (*server.roles, *(["reviewer"] if "auditor" in server.roles else [])):
                self.require_servers(cast(Role, role), f"the MCP server {name}")
                if server.read_only and (
                    others := [a for a in self._all_for(cast(Role, role)) if a.config.kind != "api"]
                ):
                    raise UsageError(
                        f'mcp.{name}: read_only is only for kind = "api", which {others[0].name} is not'
                    )

    def _all_for(self, role: Role) -> list[NamedAgent]:
        return [link for agent in self._agents[role] for link in self.with_fallbacks(agent)]

    def require_servers(self, role: Role, what: str) -> None:
        for agent in self._all_for(role):
            if not agent.backend.takes_servers:
                able = ", ".join(kind for kind, backend in BACKENDS.items() if backend.takes_servers)
                raise UsageError(
                    f"the {role} {agent.name} cannot be given {what}: only these kinds of agent can: {able}"
                )

    @staticmethod
    def _other(names: Sequence[str], than: str) -> tuple[str, ...]:
        return next(((name,) for name in names if name != than), ())

    def agents_for(self, role: Role) -> list[NamedAgent]:
        return self._agents[role]

    def at(self, role: Role, agent_index: int = 0) -> NamedAgent:
        ladder = self._agents[role]
        return ladder[min(agent_index, len(ladder) - 1)]

    def with_fallbacks(self, agent: NamedAgent) -> list[NamedAgent]:
        chain = [agent]
        while (name := chain[-1].config.fallback) and name not in [link.name for link in chain]:
            chain.append(self.named(name))
        return chain

    def everyone(self) -> list[NamedAgent]:
        chains = (self.with_fallbacks(agent) for ladder in self._agents.values() for agent in ladder)
        return list({agent.name: agent for chain in chains for agent in chain}.values())

    def named(self, name: str) -> NamedAgent:
        """A name from [agents], or KIND[:MODEL]."""
        base, _, model = (name, "", "") if name in self._config.agents else name.partition(":")
        kinds = [kind for kind in BACKENDS if kind != "command"]
        if base not in self._config.agents and base not in kinds:
            raise UsageError(f"there is no agent {base!r}; {nearest(base, [*self._config.agents, *kinds])}")
        config = self._config.agents.get(base) or AgentConfig(kind=base)
        if config.kind not in BACKENDS:
            raise UsageError(
                f"agents.{base}: unknown kind {config.kind!r}; {nearest(config.kind, list(BACKENDS))}"
            )
        if config.kind == "command" and not config.command:
            raise UsageError(f'agents.{base} needs a command, such as command = ["my-agent", "--yes"]')
        servers = {
            key: server._with(command=with_checkout_paths(server.command, self._root))
            for key, server in config.mcp.items()
        }
        command = with_checkout_paths(config.command, self._root)
        return NamedAgent(name, config._with(model=model or config.model, command=command, mcp=servers))


def with_checkout_paths(command: Sequence[str], root: Path) -> tuple[str, ...]:
    """Take a command's own program or script from the user's checkout, never from a candidate."""
    words = [os.path.expanduser(word) for word in command]
    for position, word in enumerate(words[:2]):
        if (is_code(word) if position else "/" in word) and (root / word).is_file():
            words[position] = str(root / word)
    return tuple(words)


def problem_with(agent: NamedAgent) -> str | None:
    if not agent.program:
        return f"the agent {agent.name} cannot start: {agent.backend.program(agent.config)} is not on PATH"
    for script in filter(is_code, agent.config.command[1:2]):
        if not os.path.isabs(script) or not os.path.exists(script):
            return f"the agent {agent.name} cannot start: there is no file {script}"
    if (variable := agent.config.api_key_env) and not os.environ.get(variable):
        return f"the agent {agent.name} needs the variable {variable}, which is not set"
    if agent.config.kind == "api" and (problem := model_problem(agent.config)):
        return f"the agent {agent.name} {problem}"
    return None
