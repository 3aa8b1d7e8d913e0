"""The skills that an agent is given: folders with a `SKILL.md`, as https://agentskills.io describes them.

The prompt lists them, so they work alike for every kind of agent. The programs' own loading stays off, since
most would also load the skills in the clone, which a candidate can change.
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

from signoff._agents.assignments import NamedAgent
from signoff._backends import BACKENDS
from signoff._backends.base import Tools
from signoff._core.config import AgentConfig
from signoff._core.text import one_line
from signoff._host.store import LINK, Store

MAX_SKILLS = 100
_PROJECT_FOLDERS = [
    f".{name}/skills" for name in ("agents", "claude", "codex", "gemini", "opencode", "github")
]
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?)\n---", re.S)
_MAX_HEAD = 20_000


class Skill(NamedTuple):
    name: str
    description: str
    folder: Path
    file: str


def _is_in_a_skill(path: str) -> bool:
    return path.startswith(tuple(f"{folder}/" for folder in _PROJECT_FOLDERS))


def of_the_base(store: Store, agent: AgentConfig) -> str | None:
    """A commit that holds only the skills of the work that has shipped, if the agent gets those."""
    if "project" not in agent.skills:
        return None
    entries = store.entries(store.tip())
    files = {path: entries[path] for path in entries.where(_is_in_a_skill) if entries[path].mode != LINK}
    return store.commit(store.tree(store.with_changes(store.empty_commit, files)), []) if files else None


def offered(
    agent: NamedAgent, tools: Tools, store: Store, project: str | None, supplies: Path
) -> list[Skill]:
    """Writes the files of the commit `project` into `supplies`. Its skills win over the user's."""
    if tools == "none":
        return []
    folders = []
    if project:
        (root := supplies / "skills").mkdir()
        store.git_for(root, supplies / "skills-index")("read-tree", "-u", "--reset", project)
        folders += [root / name for name in _PROJECT_FOLDERS]
    if "user" in agent.config.skills:
        folders += [*agent.backend.skill_folders(), Path.home() / ".agents/skills"]
        folders += [folder for backend in BACKENDS.values() for folder in backend.skill_folders()]
    found: dict[str, Skill] = {}
    for file in (
        file for folder in folders for file in sorted(folder.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"))
    ):
        facts = _front_matter(file)
        if file.is_file() and facts.get("disable-model-invocation") is not True:
            name = one_line(str(facts.get("name") or file.parent.name), 64)
            description = one_line(str(facts.get("description") or "no description"), 1024)
            found.setdefault(name, Skill(name, description, file.parent.resolve(), file.name))
    return list(found.values())[:MAX_SKILLS]


def _front_matter(file: Path) -> dict[str, Any]:
    import yaml

    try:
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            found = _FRONT_MATTER.match(text.read(_MAX_HEAD))
    except OSError:
        return {}
    try:
        facts = yaml.safe_load(found[1]) if found else None
    except (yaml.YAMLError, ValueError, RecursionError):  # Such as a description with a colon in it.
        facts = dict(re.findall(r"(?m)^([\w-]+):[ \t]*(.*)$", found[1] if found else ""))
    return {k: v for k, v in facts.items() if isinstance(v, str | bool)} if isinstance(facts, dict) else {}


def for_prompt(skills: list[Skill]) -> str:
    rows = "".join(f"- {skill.name}: {skill.description} ({skill.folder / skill.file})\n" for skill in skills)
    return rows and (
        "\n## Skills\nBefore you do work that one of these describes, read its file and follow it. "
        f"Use these files, and no copy of them in your folder.\n{rows}"
    )
