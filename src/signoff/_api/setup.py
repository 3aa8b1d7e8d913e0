"""`init` and `doctor`: getting a project ready, and saying what is in the way."""

import json
import re
import shutil
from collections.abc import Iterator
from typing import Literal

import tomlkit

from signoff._agents.assignments import Roster, anchored, installed_agents, problem_with
from signoff._api.diagnosis import Diagnosis
from signoff._api.doctor_live import try_out
from signoff._checks.check_runner import Bench
from signoff._core.config import FILE_NAME, ROLES, Config
from signoff._core.errors import SignoffError, UsageError
from signoff._core.stacks import detect_stack
from signoff._core.text import some
from signoff._desktop.launch import desktop_problem
from signoff._host.environment import Site
from signoff._host.git import OLDEST_VERSION, Git
from signoff._step.context import runnable, settings_for
from signoff._step.project_state import Home, read_text
from signoff._step.run import require_confinement

_TEMPLATE = """\
# Settings for signoff. Every key is optional. They are read from this checkout, never from an agent's work.

[roles]  # a name from [agents], or KIND[:MODEL] such as "claude:sonnet"
{default}
{auditor}
# executor = ["codex", "claude:opus"]  # a list is a ladder, climbed when work stalls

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


def init(home: Home, *, force: bool) -> str:
    if home.config_file.exists() and not force:
        raise UsageError(f"{FILE_NAME} is there already; edit it, or pass --force to write it anew")
    root, agents = home.repo.root, installed_agents()
    present = {path for path in home.repo.files() if (root / path).is_file()}
    stack = detect_stack(present, lambda path: (root / path).read_text(encoding="utf-8", errors="replace"))

    def setting(key: str, value: str | None, example: str) -> str:
        return f"{key} = {json.dumps(value)}" if value else f'# {key} = "{example}"'

    text = _TEMPLATE.format(
        default=setting("default", next(iter(agents), None), "claude"),
        auditor=setting("auditor", next(iter(agents[1:]), None), "codex"),
        stack=stack.name if stack else "no known stack",
        setup=setting("setup", stack.setup if stack else None, "uv sync"),
        suite=setting("suite", runnable(stack.suite, home.repo.root) if stack else None, "pytest -q"),
    )
    home.config_file.write_text(text, encoding="utf-8")
    return text


def allow_unconfined(home: Home) -> None:
    settings = tomlkit.parse(read_text(home.config_file) if home.config_file.exists() else "")
    settings.setdefault("sandbox", tomlkit.table())["allow_unconfined"] = True
    home.config_file.write_text(tomlkit.dumps(settings), encoding="utf-8")


def doctor(home: Home, *, live: bool = False) -> Iterator[Diagnosis]:
    version = Git(tree=home.repo.root)("version")
    recent = tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST_VERSION
    needed = "" if recent else f"; {'.'.join(map(str, OLDEST_VERSION))} or newer is needed"
    yield Diagnosis(subject="git", state="ok" if recent else "problem", detail=version + needed)
    kind = "a plain folder, tracked in a private git directory" if home.repo.private else "a git repository"
    yield Diagnosis(subject="project", state="ok", detail=f"{home.repo.root}, {kind}")
    try:
        home.reading()
        config = home.config()
    except SignoffError as error:
        yield Diagnosis(subject="settings", state="problem", detail=str(error))
        return
    site = Site(home.repo, config)
    weaker = f"{site.sandbox.problem}: agents and checks are watched, but not confined"
    confines = site.sandbox.confines
    yield Diagnosis(
        subject="sandbox", state="ok" if confines else "warning", detail="bubblewrap" if confines else weaker
    )
    yield _desktop(home)
    for name, server in () if config.cluster else config.mcp.items():
        if server.command and not shutil.which(anchored(server.command, home.repo.root)[0]):
            detail = f"{server.command[0]} is not on PATH; it must come with the clone"
            yield Diagnosis(subject=f"mcp {name}", state="warning", detail=detail)
    try:
        yield from _agents(home, config, site, live)
    except UsageError as error:
        yield Diagnosis(subject="agents", state="problem", detail=str(error))
    try:
        yield _suite(home, site)
    except SignoffError as error:
        yield Diagnosis(subject="suite", state="warning", detail=f"not tried: {error}")


def _desktop(home: Home) -> Diagnosis:
    if not (problem := desktop_problem()):
        return Diagnosis(subject="desktop", state="ok", detail="Xvfb, openbox and xdotool")
    board = home.reading().board
    if waiting := [task.id for task in board.open() if board.contract(task).desktop]:
        return Diagnosis(subject="desktop", state="problem", detail=f"for {some(waiting)}, {problem}")
    return Diagnosis(subject="desktop", state="ok", detail=f"no task asks for one; {problem}")


def _agents(home: Home, config: Config, site: Site, live: bool) -> Iterator[Diagnosis]:
    uncast = len(config.agents) > 1 and not (config.roles.default or config.roles.executor)
    roster = Roster(config, home.repo.root, next(iter(config.agents)) if uncast else None)
    if uncast:
        detail = "none is the default, so a run needs --agent; or set roles.default"
        yield Diagnosis(subject="agents", state="warning", detail=detail)
    cast = [] if uncast else roster.everyone()
    agents = list({agent.name: agent for agent in (*cast, *map(roster.named, config.agents))}.values())
    if config.cluster:
        from signoff._api.cluster import diagnose

        yield from diagnose(site, cast or agents)
        return
    for agent in agents:
        roles: list[str] = [role for role in ROLES if agent in cast and agent in roster.ladder(role)]
        what = agent.config.model if agent.config.kind == "api" else agent.program
        part = f"as {some(roles, 4) or 'a fallback'}" if agent in cast else "with no role"
        problem = problem_with(agent)
        yield Diagnosis(
            subject=f"agent {agent.name}",
            state="ok" if not problem else "problem" if agent in cast or live else "warning",
            detail=problem or f"{what}, {part}" + ("" if live else "; `--live` tries a call"),
        )
    tried = [agent for agent in agents if live and not problem_with(agent)]
    unconfined = (agent.name for agent in (*cast, *tried) if not agent.backend.confines_itself())
    require_confinement(site, list(dict.fromkeys(unconfined)))
    for agent in tried:
        yield from try_out(site, agent)


def _suite(home: Home, site: Site) -> Diagnosis:
    """Run the suite as a run would, to see whether it works there and how closely it can be read."""
    require_confinement(site, ["the suite"])
    with home.alone():
        site.store.prepare()
        head = home.repo.head() or site.store.void
        command = settings_for(site, head).suite
        if not command:
            return Diagnosis(
                subject="suite", state="warning", detail="none: only the tasks' own checks guard the project"
            )
        result = Bench(site).trial(head, command)
    detail = f"`{command}` in a clean checkout: {result.summary}"
    if not result.passed and not result.passing:
        state: Literal["problem", "warning"] = (
            "problem" if site.config.checks.suite and not result.ran_no_test else "warning"
        )
        return Diagnosis(
            subject="suite", state=state, detail=f"{detail}\n{result.output.strip()[-600:]}".strip()
        )
    if result.tests is None:
        unguarded = "only an exit code, so a skipped or missing test, or an early exit, is not guarded"
        return Diagnosis(subject="suite", state="warning", detail=f"{detail}; {unguarded}")
    closely = ", read test by test" if result.passed else ". The suite is read test by test"
    return Diagnosis(subject="suite", state="ok", detail=detail + closely)
