"""The built-in agent on its own: in a folder of the user's choice, with no board and no checks."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from signoff._agents.assignments import AgentAssignments, problem_with
from signoff._api.traces import memory_file, stored_memory
from signoff._core.config import AgentConfig, Config
from signoff._core.errors import UsageError
from signoff._core.model import Frozen, explain
from signoff._core.text import summarize_list
from signoff._core.trace import Trace, TraceStep
from signoff._host.environment import Environment, secrets_of
from signoff._host.folders import remove
from signoff._host.jobs import JobSpec
from signoff._host.repo import Repo
from signoff._host.sandbox import Sandbox
from signoff._host.sandboxes.base import Access
from signoff._host.variables import for_network, needed_paths, new_variables
from signoff._react.engine import Engine, Listener
from signoff._react.files import Files
from signoff._react.memory import Memory
from signoff._react.shell import shell_tool
from signoff._react.tool import Tool, ToolError
from signoff._step.project_state import ProjectState
from signoff._step.uncommitted import hidden_check_paths

Note = Callable[[str], None]


class AgentOptions(Frozen):
    """The options of `signoff agent`. They are stored with a run, and used again when it is resumed."""

    folder: str = "."
    agent: str | None = None
    instructions: str | None = None
    mode: str | None = None
    irreversible: tuple[str, ...] = ()
    confirm: bool = False
    read_only: bool = False


def workspace_tools(folder: str | os.PathLike[str] = ".", *, read_only: bool = False) -> list[Tool]:
    """read, search, list, edit, write and shell, confined to the folder.

    There is no shell without a sandbox, unless `signoff.toml` allows agents to run unconfined.
    """
    project, folder = ProjectState(Repo.find(Path(folder))), Path(folder).resolve()
    repo, config = project.repo, project.config()
    hidden_paths = hidden_check_paths(repo, project.journal_if_any().board.hidden_commands())
    project.close()
    environment = Environment(repo, config, sandbox=Sandbox(repo, config, lambda: hidden_paths))
    settings = [project.config_file, repo.root / ".signoff"]
    unchangeable = [repo.root / ".git", repo.common_dir, *settings]

    @contextmanager
    def confine(argv: list[str], seconds: float) -> Iterator[JobSpec]:
        workspace = environment.workspace(f"agent-{uuid.uuid4().hex[:12]}")
        absent = [path for path in settings if not os.path.lexists(path)]
        try:
            env = new_variables(workspace, for_network() | environment.granted)
            del env["SIGNOFF_CHECKOUT"], env["SIGNOFF_CLONE"]
            env["PATH"] = env["PATH"].replace(str(workspace.tree), str(repo.root))
            workspace.cache.mkdir()
            writable = [workspace.scratch, workspace.cache, *([] if read_only else [folder])]
            access = Access(writable, network=True, read_only=list(filter(Path.exists, unchangeable)))
            sandboxed = environment.sandbox.wrap(argv, folder, access, needed_paths(env, argv))
            contained = environment.sandbox.ends_all_processes
            yield JobSpec(sandboxed, str(folder), env, seconds, environment.secrets, contained)
        finally:
            remove(workspace.folder)
            # The sandbox can make only existing paths read-only, so rename settings the command created.
            made = [p.rename(f"{p}.{workspace.name}").name for p in absent if os.path.lexists(p)]
        if made:
            raise ToolError(
                f"It ran, but only the user may make signoff's settings. They are now: {summarize_list(made)}"
            )

    files = Files(folder, hidden=environment.sandbox.hidden(), read_only=unchangeable).tools(
        writing=not read_only
    )
    has_shell = environment.sandbox.is_on or (environment.config.sandbox.allow_unconfined and not read_only)
    return [*files, shell_tool(confine)] if has_shell else files


@dataclass(frozen=True)
class AgentRun:
    """A run of the built-in agent, started or resumed by `signoff agent`."""

    engine: Engine
    id: str

    def finished_steps(self) -> tuple[TraceStep, ...]:
        """The steps that have finished."""
        steps = self.engine.memory.stored(self.id).trace().trace
        return tuple(step for step in steps if step.result is not None or not step.tool)

    def resume(self, listener: Listener | None) -> Trace:
        return self.engine.resume(self.id, listener)

    def decide(
        self, listener: Listener | None, objection: str | None, seen: TraceStep | None = None
    ) -> Trace:
        return self.engine.decide(self.id, listener, objection=objection, seen=seen)


def begin(folder: Path, goal: str, options: AgentOptions, steps: int | None, note: Note) -> AgentRun:
    repo = Repo.find(folder)
    relative = str(folder.resolve().relative_to(repo.root))
    engine, options = _engine(repo, options._with(folder=relative), steps, note)
    return AgentRun(engine, engine.begin(goal, options.model_dump_json()))


def open_run(folder: Path, id: str, options: AgentOptions, steps: int | None, note: Note) -> AgentRun:
    """Open a stored run, so that it can be resumed."""
    if options != AgentOptions():
        raise UsageError("a run goes on with the options that it began with; only --steps may be given")
    repo = Repo.find(folder)
    return AgentRun(
        _engine(repo, AgentOptions.model_validate_json(stored_memory(repo).stored(id).options), steps, note)[
            0
        ],
        id,
    )


def runs_and_notes(folder: Path) -> tuple[list[Trace], dict[int, str]]:
    """Return the stored runs, without their steps, and the agent's notes."""
    memory = stored_memory(Repo.find(folder))
    return [run.trace()._with(trace=()) for run in memory.runs()], memory.notes()


def delete_note(folder: Path, note: int) -> None:
    if not stored_memory(Repo.find(folder)).forget(note):
        raise UsageError(f"there is no note {note}; `signoff agent --list` shows them")


def _engine(repo: Repo, options: AgentOptions, steps: int | None, note: Note) -> tuple[Engine, AgentOptions]:
    """The engine, and the options with the agent that was chosen."""
    config = ProjectState(repo).config()
    name = options.agent or _default_agent(config)
    agent = AgentAssignments(Config(agents=config.agents), repo.root, name).agent_at("executor")
    if agent.config.kind != "api":
        raise UsageError(f'{name} is not the built-in agent: `signoff agent` needs one with kind = "api"')
    if problem := problem_with(agent):
        raise UsageError(problem)
    given: dict[str, Any] = {
        "instructions": "\n".join(filter(None, (agent.config.instructions, options.instructions))),
        "irreversible": (*agent.config.irreversible, *options.irreversible),
        "mode": options.mode or agent.config.mode,
        "steps": agent.config.steps if steps is None else steps,
    }
    try:
        settings = AgentConfig.model_validate(agent.config.model_dump() | given)
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    repo.prepare()
    tools = workspace_tools(repo.root / options.folder, read_only=options.read_only)
    if all(tool.name != "shell" for tool in tools):
        note("Without a sandbox, it has no shell; see `signoff doctor`.")
    engine = Engine(
        settings,
        tools,
        Memory(memory_file(repo)),
        config.limits,
        confirm=options.confirm,
        read_only=options.read_only,
        first_pause=min(config.limits.retry_seconds, 1),
        secrets=secrets_of(repo, config),
        on_note=note,
    )
    return engine, options._with(agent=name)


def _default_agent(config: Config) -> str:
    """The agent to use if none is named: a built-in one that is the default or executor, or the only one."""
    built_in = [name for name, agent in config.agents.items() if agent.kind == "api"]
    assigned = [
        n for n in (*config.roles.default, *config.roles.executor) if n in built_in or n.startswith("api:")
    ]
    if assigned or len(built_in) == 1:
        return (assigned or built_in)[0]
    if built_in:
        raise UsageError(f"choose an agent with --agent: {summarize_list(built_in)}")
    raise UsageError(
        "no model is chosen. Pass `--agent api:PROVIDER:MODEL`, such as api:anthropic:claude-sonnet-5-5, "
        'or add an agent with kind = "api" to signoff.toml'
    )
