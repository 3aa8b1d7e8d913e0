"""Codex, run headless."""

import copy
import json
import os
import re
import subprocess
import tempfile
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, describe, events_in, records_in
from signoff._backends.codex_connection import PROFILE_OPTIONS, config_folder, connect, own_variables
from signoff._backends.connection import Connection, Settings, at, without_option
from signoff._backends.errors import fault_from
from signoff._core.config import AgentConfig, McpServer
from signoff._core.faults import Fault
from signoff._core.records import Usage

_FLAGS = [
    *("exec", "--json", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules"),
    *("--disable", "unbounded_connection_retries"),
]
_SETTINGS = [
    *("approval_policy=never", "project_doc_max_bytes=0", "skills.include_instructions=false"),
    *("allow_login_shell=false", "sandbox_workspace_write.network_access=true"),
    # Each fresh home would download the plugin catalog, and apps act on the user's connected accounts.
    *("features.plugins=false", "features.apps=false"),
    # The user's config is ignored, so an opt-out there would have no effect.
    "analytics.enabled=false",
]
_NO_TOOLS = [
    *("-s", "read-only", "--disable", "shell_tool", "--disable", "view_image"),
    *("-c", "web_search=disabled", "-c", "agents.enabled=false"),
]
_RESET = re.compile(r"try again at (?:(\w{3}) (\d+)\w*, (\d{4}) )?(\d+:\d+ [AP]M)", re.I)


class Codex(Backend):
    instruction_names = ("AGENTS.md", ".codex", ".agents")
    streams_events = takes_servers = True
    tested = "0.177.3"

    def private_paths(self, checkout: Path) -> list[Path]:
        patterns = (
            "auth.json",
            "sessions",
            "history.jsonl",
            "*config.toml",
            ".env",
            "secrets",
            "*oauth.json",
        )
        folders = (config_folder(), Path.home() / ".codex")
        return [path for folder in folders for pattern in patterns for path in folder.glob(pattern)]

    def own_variables(self, checkout: Path) -> dict[str, str]:
        return own_variables()

    def skill_folders(self) -> list[Path]:
        return [config_folder() / "skills"]

    def connection(self, agent: AgentConfig, checkout: Path) -> Connection:
        return connect(agent, checkout)

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0] if agent.command else "codex"

    def launch(self, request: LaunchRequest) -> Launch:
        # The call's home has no profiles. The connection holds the settings of the one that was named.
        agent, settings = without_option(request.agent, *PROFILE_OPTIONS), list(_SETTINGS)
        (request.home / ".codex").mkdir(exist_ok=True)
        env = {"CODEX_HOME": str(request.home / ".codex")}
        settings += [f"{key}={_as_toml(value)}" for key, value in _provider_settings(request).items()]
        settings += [_server_setting(name, server) for name, server in request.servers.items()]
        args = [
            *agent.command[1:],
            *_FLAGS,
            *(word for setting in settings for word in ("-c", setting)),
            *_permissions(request),
            *(("-m", agent.model) if agent.model else ()),
            *agent.args,
            "-",
        ]
        return Launch(args, env, final=r'(?m)^\{"type":"turn\.(completed|failed)"')

    def read(self, output: str, transcript: Transcript) -> None:
        for event in events_in(output):
            match event:
                case {"type": "item.started", "item": {"command": str(command)}}:
                    transcript.activity = describe("shell", command)
                case {"type": "item.completed", "item": dict(item)}:
                    _read_item(item, transcript)
                case {
                    "type": "turn.completed",
                    "usage": {"input_tokens": int(read), "output_tokens": int(wrote)},
                }:
                    transcript.finished = True
                    transcript.usage = Usage(tokens_in=read, tokens_out=wrote)
                    transcript.cached_tokens = event["usage"].get("cached_input_tokens") or 0
                case {"type": "turn.failed", "error": {"message": str(message)}}:
                    transcript.finished = True
                    transcript.fault = _fault(message)

    def read_records(self, home: Path, transcript: Transcript) -> None:
        """It prints tokens only if the turn completes, and never the model. Its session files have both."""
        requests: dict[str, tuple[int, int, int]] = {}
        for record in records_in(home, ".codex/sessions/**/rollout-*.jsonl"):
            match record:
                case {"type": "turn_context", "payload": {"model": str(model)}}:
                    transcript.model = model
                case {
                    "type": "token_usage_record",
                    "payload": {
                        "response_id": str(id),
                        "usage": {
                            "input_tokens": int(read),
                            "cached_input_tokens": int(cached),
                            "output_tokens": int(wrote),
                        },
                    },
                }:
                    requests[id] = (read, cached, wrote)
        transcript.count_if_unreported(requests.values())


def _server_setting(name: str, server: McpServer) -> str:
    program = {"command": "".join(server.command[:1]), "args": server.command[1:], "env_vars": server.env}
    fields = {
        **({"url": server.url} if server.url else program),
        "required": True,
        "default_tools_approval_mode": "approve",
        "startup_timeout_sec": 60,
        "tool_timeout_sec": 300,
    }
    return f"mcp_servers.{name}={_as_toml(fields)}"


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_toml(key)}={_as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


def _provider_settings(request: LaunchRequest) -> Settings:
    """The connection's settings, in which each helper's command only prints what signoff got from it."""
    settings = copy.deepcopy(request.connection.settings)
    for name in request.connection.helpers:
        table = at(settings, "model_providers", settings["model_provider"], *name.split("."))
        table |= {"command": "/bin/cat", "args": [str(request.supplies / name)]}
        table.pop("cwd", None)
    return settings


def _permissions(request: LaunchRequest) -> list[str]:
    if request.tools == "none":
        return _NO_TOOLS
    # Its own sandbox cannot start inside ours. If there is neither, the user has agreed to that.
    if request.is_sandboxed or not _own_sandbox_works((*request.agent.command,) or ("codex",)):
        return ["-s", "danger-full-access"]
    return [
        "-s",
        "workspace-write",
        *(word for path in request.writable for word in ("--add-dir", str(path))),
    ]


@cache
def _own_sandbox_works(command: tuple[str, ...]) -> bool:
    """Where it does not, Codex lets every command fail and still ends as if all were well."""
    settings = ("sandbox_mode=workspace-write", "sandbox_workspace_write.network_access=true")
    argv = [*command, "sandbox", *(word for setting in settings for word in ("-c", setting)), "--", "true"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = {"PATH": os.environ.get("PATH", ""), "HOME": home, "CODEX_HOME": home}
        try:
            return not subprocess.run(
                argv, cwd=home, env=env, input=b"", capture_output=True, timeout=60
            ).returncode
        except (OSError, subprocess.TimeoutExpired):
            return False


def _read_item(item: dict[str, Any], transcript: Transcript) -> None:
    match item:
        case {"type": "agent_message", "text": str(text)}:
            transcript.text = transcript.thought = text
        case {"type": "command_execution", "command": command}:
            output, code = item.get("aggregated_output") or "", item.get("exit_code")
            transcript.add("shell", {"command": command}, f"{output}[exit code {code}]", bool(code))
        case {"type": "file_change"}:
            # The event names the files but not the edit, so its id keeps two edits from looking alike.
            transcript.add(
                "edit", {"changes": item.get("changes")}, f"{item.get('status')} ({item.get('id')})"
            )
        case {"type": "mcp_tool_call", "tool": str(tool)}:
            transcript.add(tool, item.get("arguments"), item.get("result"))


def _fault(message: str) -> Fault:
    fault = fault_from(message)
    return fault._with(retry_at=reset_time(message, datetime.now()) or fault.retry_at)


def reset_time(message: str, now: datetime) -> float | None:
    """Return the end of the minute at which a usage limit resets. The message gives it in local time."""
    found = _RESET.search(message)
    if not found:
        return None
    day = f"{found[1]} {found[2]} {found[3]}" if found[1] else now.strftime("%b %d %Y")
    try:
        moment = datetime.strptime(f"{day} {found[4]}", "%b %d %Y %I:%M %p") + timedelta(minutes=1)
    except ValueError:
        return None
    return moment.timestamp() if moment > now else None
