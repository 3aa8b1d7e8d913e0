"""Installs the Claude Code plugin or the Codex skill for this user, pointing at this copy of signoff."""

import json
import os
import shlex
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from signoff._core.errors import UsageError
from signoff._core.user_files import read_text

PLUGIN = Path(__file__).with_name("plugin")

_HOOK_SECONDS = 1800
_SERVER = {"command": sys.executable, "args": ["-P", "-m", "signoff", "mcp"]}
_CODEX_FORWARDED_VARIABLES = (
    "ANTHROPIC_API_KEY OPENAI_API_KEY CLAUDE_CONFIG_DIR CODEX_HOME XDG_CACHE_HOME XDG_DATA_HOME"
)


def for_claude(*, hook: bool) -> list[Path]:
    """Copies the plugin into Claude Code's skills folder, where it is loaded. Returns the paths written."""
    target = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "skills" / "signoff"
    shutil.copytree(PLUGIN, target, dirs_exist_ok=True)
    manifest = target / ".claude-plugin" / "plugin.json"
    manifest.write_text(
        json.dumps(
            json.loads(read_text(manifest))
            | {"version": version("signoff"), "mcpServers": {"signoff": _SERVER}},
            indent=2,
        )
    )
    (hooks := target / "hooks" / "hooks.json").unlink(missing_ok=True)
    if hook:
        command = shlex.join([sys.executable, "-P", "-m", "signoff", "check", "--hook"])
        stop = [{"hooks": [{"type": "command", "command": command, "timeout": _HOOK_SECONDS}]}]
        hooks.parent.mkdir(exist_ok=True)
        hooks.write_text(json.dumps({"hooks": {"Stop": stop}}, indent=2))
    return [target]


def for_codex() -> list[Path]:
    """Installs the skill, and adds the MCP server to Codex's config. Returns the paths written.

    The rest of the config is kept, including any settings that the user made for this server.
    """
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    path, target = home / "config.toml", home / "skills" / "signoff"
    try:
        config = tomlkit.parse(read_text(path) if path.exists() else "")
    except TOMLKitError as error:
        raise UsageError(f"{path} is not valid TOML, and was left alone: {error}") from error
    server = config.setdefault("mcp_servers", tomlkit.table(is_super_table=True)).setdefault("signoff", {})
    server.update(_SERVER)
    server.setdefault("env_vars", _CODEX_FORWARDED_VARIABLES.split())
    server.setdefault("required", True)  # Otherwise Codex starts its first turn before the tools load.
    server.setdefault("startup_timeout_sec", 30)
    server.setdefault("tool_timeout_sec", 660)
    shutil.copytree(PLUGIN / "skills" / "chief-of-staff", target, dirs_exist_ok=True)
    # The skill is named "signoff", because Codex may list it without the name of a plugin.
    skill = target / "SKILL.md"
    skill.write_text(read_text(skill).replace("name: chief-of-staff", "name: signoff", 1), encoding="utf-8")
    path.write_text(tomlkit.dumps(config), encoding="utf-8")
    return [target, path]
