"""`init` writes a project's settings, and `doctor` reports what would keep a run from working."""

import json
import re
import shutil
from collections.abc import Iterator
from typing import Literal

import tomlkit

from signoff._agents.assignments import AgentAssignments, installed_agents, problem_with, with_checkout_paths
from signoff._api.diagnosis import Diagnosis
from signoff._api.doctor_live import diagnose_live
from signoff._checks.check_runner import CheckRunner
from signoff._core.config import FILE_NAME, Config
from signoff._core.errors import SignoffError, UsageError
from signoff._core.roles import ROLES
from signoff._core.stacks import detect_stack
from signoff._core.text import summarize_list
from signoff._desktop.launch import desktop_problem
from signoff._host.environment import Environment
from signoff._host.git import OLDEST_VERSION, Git
from signoff._step.context import settings_for, with_available_python
from signoff._step.project_state import ProjectState, read_text
from signoff._step.run import require_confinement

_TEMPLATE = """\
# Settings for signoff. Every key is optional. They are read from this checkout, never from an agent's work.

[roles]  # a name from [agents], or KIND[:MODEL] such as "claude:sonnet"
{default}
{auditor}
# executor = ["codex", "claude:opus"]  # when work stalls, the next in the list takes over

[checks]  # found: {stack}
{setup}  # once per clone, and again when the lock file changes
{suite}  # no test that passed may stop passing
# protect = ["tests/golden/**"]  # files that no attempt may change
# network = true  # for tests that need a local database
# env = ["DATABASE_URL"]  # variables passed on
# copy = [".env"]  # ignored files that clones need

[limits]
rounds = 40  # one round is one attempt and its verification
# usd = 25

# [agents.local]  # the built-in agent, with a model behind an API
# kind = "api"
# model = "openai-chat:some-model"  # or "anthropic:...", "openai:...", "google:..."
# base_url = "http://127.0.0.1:8000/v1"

# [agents.mine]  # any program that reads a prompt on stdin and prints a reply
# kind = "command"
# command = ["my-agent", "--yes"]
"""


def init(project: ProjectState, *, force: bool) -> str:
    if project.config_file.exists() and not force:
        raise UsageError(f"{FILE_NAME} is there already; edit it, or pass --force to write it anew")
    root, agents = project.repo.root, installed_agents()
    present = {path for path in project.repo.files() if (root / path).is_file()}
    stack = detect_stack(present, lambda path: (root / path).read_text(encoding="utf-8", errors="replace"))

    def setting(key: str, value: str | None, example: str) -> str:
        return f"{key} = {json.dumps(value)}" if value else f'# {key} = "{example}"'

    text = _TEMPLATE.format(
        default=setting("default", next(iter(agents), None), "claude"),
        auditor=setting("auditor", next(iter(agents[1:]), None), "codex"),
        stack=stack.name if stack else "no known stack",
        setup=setting("setup", stack.setup if stack else None, "uv sync"),
        suite=setting(
            "suite", with_available_python(stack.suite, project.repo.root) if stack else None, "pytest -q"
        ),
    )
    project.config_file.write_text(text, encoding="utf-8")
    return text


def allow_unconfined(project: ProjectState) -> None:
    settings = tomlkit.parse(read_text(project.config_file) if project.config_file.exists() else "")
    settings.setdefault("sandbox", tomlkit.table())["allow_unconfined"] = True
    project.config_file.write_text(tomlkit.dumps(settings), encoding="utf-8")


def doctor(project: ProjectState, *, live: bool = False) -> Iterator[Diagnosis]:
    version = Git(tree=project.repo.root)("version")
    recent = tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST_VERSION
    needed = "" if recent else f"; {'.'.join(map(str, OLDEST_VERSION))} or newer is needed"
    yield Diagnosis(subject="git", state="ok" if recent else "problem", detail=version + needed)
    kind = (
        "a plain folder, tracked in a private git directory" if project.repo.private else "a git repository"
    )
    yield Diagnosis(subject="project", state="ok", detail=f"{project.repo.root}, {kind}")
    try:
        project.journal_if_any()
        config = project.config()
    except SignoffError as error:
        yield Diagnosis(subject="settings", state="problem", detail=str(error))
        return
    environment = Environment(project.repo, config)
    unconfined_detail = f"{environment.sandbox.problem}: agents and checks are watched, but not confined"
    confines = environment.sandbox.is_on
    yield Diagnosis(
        subject="sandbox",
        state="ok" if confines else "warning",
        detail="bubblewrap" if confines else unconfined_detail,
    )
    yield _desktop(project)
    for name, server in () if config.cluster else config.mcp.items():
        if server.command and not shutil.which(with_checkout_paths(server.command, project.repo.root)[0]):
            detail = f"{server.command[0]} is not on PATH; it must come with the clone"
            yield Diagnosis(subject=f"mcp {name}", state="warning", detail=detail)
    try:
        yield from _agents(project, config, environment, live)
    except UsageError as error:
        yield Diagnosis(subject="agents", state="problem", detail=str(error))
    try:
        yield _suite(project, environment)
    except SignoffError as error:
        yield Diagnosis(subject="suite", state="warning", detail=f"not tried: {error}")


def _desktop(project: ProjectState) -> Diagnosis:
    if not (problem := desktop_problem()):
        return Diagnosis(subject="desktop", state="ok", detail="Xvfb, openbox and xdotool")
    board = project.journal_if_any().board
    if waiting := [task.id for task in board.open() if board.contract(task).desktop]:
        return Diagnosis(
            subject="desktop", state="problem", detail=f"for {summarize_list(waiting)}, {problem}"
        )
    return Diagnosis(subject="desktop", state="ok", detail=f"no task asks for one; {problem}")


def _agents(
    project: ProjectState, config: Config, environment: Environment, live: bool
) -> Iterator[Diagnosis]:
    no_default = len(config.agents) > 1 and not (config.roles.default or config.roles.executor)
    assignments = AgentAssignments(
        config, project.repo.root, next(iter(config.agents)) if no_default else None
    )
    if no_default:
        detail = "none is the default, so a run needs --agent; or set roles.default"
        yield Diagnosis(subject="agents", state="warning", detail=detail)
    assigned = [] if no_default else assignments.all_agents()
    agents = list(
        {agent.name: agent for agent in (*assigned, *map(assignments.named, config.agents))}.values()
    )
    if config.cluster:
        from signoff._api.cluster import diagnose

        yield from diagnose(environment, assigned or agents)
        return
    for agent in agents:
        roles: list[str] = [
            role for role in ROLES if agent in assigned and agent in assignments.agents_for(role)
        ]
        what = agent.config.model if agent.config.kind == "api" else agent.program
        role_text = f"as {summarize_list(roles, 4) or 'a fallback'}" if agent in assigned else "with no role"
        problem = problem_with(agent)
        yield Diagnosis(
            subject=f"agent {agent.name}",
            state="ok" if not problem else "problem" if agent in assigned or live else "warning",
            detail=problem or f"{what}, {role_text}" + ("" if live else "; `--live` tries a call"),
        )
    tried = [agent for agent in agents if live and not problem_with(agent)]
    unconfined = (agent.name for agent in (*assigned, *tried) if not agent.backend.has_own_sandbox())
    require_confinement(environment.config, list(dict.fromkeys(unconfined)))
    for agent in tried:
        yield from diagnose_live(environment, agent)


def _suite(project: ProjectState, environment: Environment) -> Diagnosis:
    """Run the suite as a run would, to see whether it works and whether it gives a result for each test."""
    require_confinement(environment.config, ["the suite"])
    with project.lock():
        environment.store.prepare()
        head = project.repo.head() or environment.store.empty_commit
        command = settings_for(environment, head).suite
        if not command:
            return Diagnosis(
                subject="suite", state="warning", detail="none: only the tasks' own checks guard the project"
            )
        result = CheckRunner(environment).run_uncached(head, command)
    detail = f"`{command}` in a clean checkout: {result.summary}"
    if not result.passed and not result.passing:
        state: Literal["problem", "warning"] = (
            "problem" if environment.config.checks.suite and not result.ran_no_test else "warning"
        )
        return Diagnosis(
            subject="suite", state=state, detail=f"{detail}\n{result.output.strip()[-600:]}".strip()
        )
    if result.tests is None:
        unguarded = "only an exit code, so a skipped or missing test, or an early exit, is not guarded"
        return Diagnosis(subject="suite", state="warning", detail=f"{detail}; {unguarded}")
    suffix = ", read test by test" if result.passed else ". signoff can read each test's result"
    return Diagnosis(subject="suite", state="ok", detail=detail + suffix)
