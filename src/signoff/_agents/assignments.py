"""Which agent plays which role."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from signoff._backends import BACKENDS
from signoff._backends.base import Backend
from signoff._backends.connection import Connection, ConnectionProblem, Login
from signoff._core.config import AgentConfig, Config
from signoff._core.errors import UsageError
from signoff._core.files import is_code
from signoff._core.roles import ROLES, Role
from signoff._core.table import suggestion_for
from signoff._host import login_copy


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
    checkout: Path = Path()

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.config.kind]

    @property
    def program(self) -> str | None:
        found = shutil.which(self.backend.program(self.config))
        return found and os.path.abspath(found)

    def connection(self) -> Connection:
        """Raises ConnectionProblem, whose text continues a sentence that starts with the agent's name."""
        config, home = self.config, Path.home()
        if config.api_key_env and not os.environ.get(config.api_key_env):
            raise ConnectionProblem(f"needs the variable {config.api_key_env}, which is not set")
        if missing := [name for name in (*config.home_files, *config.logins) if not (home / name).is_file()]:
            raise ConnectionProblem(f"needs ~/{missing[0]}, which is not a file")
        if others := [name for name in config.logins if login_copy.load((home / name).resolve()) is None]:
            raise ConnectionProblem(f"has the login ~/{others[0]}, which is not JSON; name it in home_files")
        try:
            usual = self.backend.connection(config, self.checkout)
        except (OSError, TypeError, ValueError) as error:  # Its settings hold a value of the wrong kind.
            raise ConnectionProblem(f"has settings that signoff cannot read: {error}") from error
        if not isinstance(usual.model, str | None):
            raise ConnectionProblem("has settings in which the model is not a name")
        return replace(
            usual,
            files={**usual.files, **{name: home / name for name in config.home_files}},
            logins={**{name: Login(home / name) for name in config.logins}, **usual.logins},
        )


def installed_agents() -> list[str]:
    return [
        kind
        for kind in BACKENDS
        if BACKENDS[kind].tested and NamedAgent(kind, AgentConfig(kind=kind)).program
    ]


class AgentAssignments:
    def __init__(self, config: Config, root: Path, chosen: str | None = None) -> None:
        """`chosen` is the agent picked for this run. It is the executor, and the default for other roles."""
        self.config, self._root = config, root
        roles = config.roles
        only = tuple(config.agents) if len(config.agents) == 1 else ()
        default = (chosen,) if chosen else roles.default or roles.executor[:1] or only
        executor = default if chosen else roles.executor or default
        if not default:
            raise NoAgentError([*config.agents, *installed_agents()])
        available = (*roles.default, *roles.executor, *config.agents)
        auditor = roles.auditor or self._first_other(available, executor[0]) or default
        names: dict[Role, Sequence[str]] = {
            "executor": executor,
            "auditor": auditor,
            "manager": roles.manager or default,
            "examiner": roles.examiner or auditor,
            "supervisor": roles.supervisor or roles.manager or executor[-1:],
            "reviewer": roles.reviewer
            or self._first_other((*auditor, *default, *executor, *config.agents), auditor[0]),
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
                    others := [
                        a for a in self._agents_and_fallbacks(cast(Role, role)) if a.config.kind != "api"
                    ]
                ):
                    raise UsageError(
                        f'mcp.{name}: read_only is only for kind = "api", which {others[0].name} is not'
                    )

    def _agents_and_fallbacks(self, role: Role) -> list[NamedAgent]:
        return [member for agent in self._agents[role] for member in self.with_fallbacks(agent)]

    def require_servers(self, role: Role, what: str) -> None:
        """Raise unless all of the role's agents can use MCP servers. `what` names the server."""
        for agent in self._agents_and_fallbacks(role):
            if not agent.backend.takes_servers:
                supported = ", ".join(kind for kind, backend in BACKENDS.items() if backend.takes_servers)
                raise UsageError(
                    f"the {role} {agent.name} cannot be given {what}: "
                    f"only these kinds of agent can: {supported}"
                )

    @staticmethod
    def _first_other(names: Sequence[str], than: str) -> tuple[str, ...]:
        return next(((name,) for name in names if name != than), ())

    def agents_for(self, role: Role) -> list[NamedAgent]:
        return self._agents[role]

    def agent_at(self, role: Role, agent_index: int = 0) -> NamedAgent:
        """Return the role's agent at this escalation index, or its last agent if there are fewer."""
        agents = self._agents[role]
        return agents[min(agent_index, len(agents) - 1)]

    def with_fallbacks(self, agent: NamedAgent) -> list[NamedAgent]:
        chain = [agent]
        while (name := chain[-1].config.fallback) and name not in [member.name for member in chain]:
            chain.append(self.named(name))
        return chain

    def all_agents(self) -> list[NamedAgent]:
        """Return every agent that plays a role or is a fallback, once each."""
        chains = (self.with_fallbacks(agent) for agents in self._agents.values() for agent in agents)
        return list({agent.name: agent for chain in chains for agent in chain}.values())

    def named(self, name: str) -> NamedAgent:
        """Resolve a name from [agents], or one of the form KIND[:MODEL]."""
        base, _, model = (name, "", "") if name in self.config.agents else name.partition(":")
        kinds = [kind for kind, backend in BACKENDS.items() if not backend.needs_command]
        if base not in self.config.agents and base not in kinds:
            raise UsageError(
                f"there is no agent {base!r}; {suggestion_for(base, [*self.config.agents, *kinds])}"
            )
        config = self.config.agents.get(base) or AgentConfig(kind=base)
        if config.kind not in BACKENDS:
            raise UsageError(
                f"agents.{base}: unknown kind {config.kind!r}; {suggestion_for(config.kind, list(BACKENDS))}"
            )
        if BACKENDS[config.kind].needs_command and not config.command:
            raise UsageError(f'agents.{base} needs a command, such as command = ["my-agent", "--yes"]')
        servers = {
            key: server._with(command=with_checkout_paths(server.command, self._root))
            for key, server in config.mcp.items()
        }
        command = with_checkout_paths(config.command, self._root)
        config = config._with(model=model or config.model, command=command, mcp=servers)
        return NamedAgent(name, config, self._root)


def with_checkout_paths(command: Sequence[str], root: Path) -> tuple[str, ...]:
    """Resolve a command's program and script in the user's checkout, so a candidate cannot replace them."""
    words = [os.path.expanduser(word) for word in command]
    for position, word in enumerate(words[:2]):
        if (is_code(word) if position else "/" in word) and (root / word).is_file():
            words[position] = str(root / word)
    return tuple(words)


def problem_with(agent: NamedAgent) -> str | None:
    """Return why the agent cannot start, or None if nothing is known to be wrong."""
    if not agent.program:
        return f"the agent {agent.name} cannot start: {agent.backend.program(agent.config)} is not on PATH"
    for script in filter(is_code, agent.config.command[1:2]):
        if not os.path.isabs(script) or not os.path.exists(script):
            return f"the agent {agent.name} cannot start: there is no file {script}"
    try:
        agent.connection()
    except ConnectionProblem as problem:
        return f"the agent {agent.name} {problem}"
    return None
