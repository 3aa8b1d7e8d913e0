"""The built-in agent on its own: in a folder of the user's choice, with no board and no checks."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from signoff._agents.react.agent import Agent
from signoff._agents.react.files import Files
from signoff._agents.react.shell import shell_tool
from signoff._agents.react.tool import Tool
from signoff._agents.roster import Roster, problem_with
from signoff._api.editing import sealed_paths
from signoff._api.home import Home
from signoff._api.traces import memory_file, stored_run
from signoff._core.config import AgentConfig, Config
from signoff._core.errors import UsageError
from signoff._core.model import Frozen, explain
from signoff._core.text import some
from signoff._host.environment import for_network, new_environment, reachable
from signoff._host.folders import remove
from signoff._host.jobs import Spec
from signoff._host.repo import Repo
from signoff._host.sandbox import Access
from signoff._host.site import Site


class Options(Frozen):
    """What `signoff agent` was given. A run keeps them, so that it goes on under the same."""

    folder: str
    agent: str | None = None
    instructions: str | None = None
    mode: str | None = None
    irreversible: tuple[str, ...] = ()
    confirm: bool = False
    read_only: bool = False


def workspace_tools(folder: str | os.PathLike[str] = ".", *, read_only: bool = False) -> list[Tool]:
    """read, search, list, edit, write and shell, confined to the folder.

    There is no shell without bubblewrap, unless `signoff.toml` allows agents to run unconfined.
    """
    home, folder = Home(Repo.find(Path(folder))), Path(folder).resolve()
    repo, site = home.repo, Site(home.repo, home.config())
    sealed = sealed_paths(repo, home.reading().board.hidden_commands())
    home.close()
    site.sandbox.sealed = lambda: sealed
    frozen = [repo.root / ".git", repo.common_dir, home.config_file, repo.root / ".signoff"]

    @contextmanager
    def confine(argv: list[str], seconds: float) -> Iterator[Spec]:
        own = site.workspace(f"agent-{uuid.uuid4().hex[:12]}")
        try:
            env = new_environment(own, for_network() | site.granted)
            del env["SIGNOFF_CHECKOUT"], env["SIGNOFF_CLONE"]
            env["PATH"] = env["PATH"].replace(str(own.tree), str(repo.root))
            own.cache.mkdir()
            writable = [own.scratch, own.cache, *([] if read_only else [folder])]
            access = Access(writable, network=True, frozen=list(filter(Path.exists, frozen)))
            confined = site.sandbox.wrap(argv, folder, access, reachable(env, argv))
            yield Spec(confined, str(folder), env, seconds, site.secrets, site.sandbox.confines)
        finally:
            remove(own.folder)

    files = Files(folder, hidden=site.sandbox.hidden(), frozen=frozen).tools(writing=not read_only)
    has_shell = site.sandbox.confines or (site.config.sandbox.allow_unconfined and not read_only)
    return [*(Tool(f, name=name) for name, f in files.items()), *([shell_tool(confine)] if has_shell else [])]


def options_of(repo: Repo, id: str) -> Options:
    return Options.model_validate_json(stored_run(repo, id).options)


def configured_agent(repo: Repo, options: Options, steps: int | None) -> Agent:
    config = Home(repo).config()
    name = options.agent or _only_choice(config)
    member = Roster(Config(agents=config.agents), repo.root, name).at("executor")
    if member.config.kind != "api":
        raise UsageError(f'{name} is not the built-in agent: `signoff agent` needs one with kind = "api"')
    if problem := problem_with(member):
        raise UsageError(problem)
    given: dict[str, Any] = {
        "instructions": "\n".join(filter(None, (member.config.instructions, options.instructions))),
        "irreversible": (*member.config.irreversible, *options.irreversible),
        "mode": options.mode or member.config.mode,
        "steps": member.config.steps if steps is None else steps,
    }
    try:
        settings = AgentConfig.model_validate(member.config.model_dump() | given)
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    repo.prepare()
    tools = workspace_tools(repo.root / options.folder, read_only=options.read_only)
    agent = Agent._configured(settings, tools, memory_file(repo))
    agent._limits, agent._confirm = config.limits, options.confirm
    agent._options = options._with(agent=name).model_dump_json()
    agent._pauses = [min(config.limits.retry_seconds, 1) * 2**n for n in range(4)]
    agent._secrets = Site(repo, config).secrets
    return agent


def _only_choice(config: Config) -> str:
    built_in = [name for name, agent in config.agents.items() if agent.kind == "api"]
    cast = [
        n for n in (*config.roles.default, *config.roles.executor) if n in built_in or n.startswith("api:")
    ]
    if cast or len(built_in) == 1:
        return (cast or built_in)[0]
    if built_in:
        raise UsageError(f"choose an agent with --agent: {some(built_in)}")
    raise UsageError(
        "no model is chosen. Pass `--agent api:PROVIDER:MODEL`, such as api:anthropic:claude-sonnet-5-5, "
        'or add an agent with kind = "api" to signoff.toml'
    )
