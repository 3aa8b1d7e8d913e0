"""Codex, run headless."""

import json
import os
import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, describe, events_in
from signoff._core.config import AgentConfig, McpServer
from signoff._core.faults import Fault, fault_for_status
from signoff._core.records import Usage
from signoff._core.text import one_line

_FLAGS = [
    *("exec", "--json", "--skip-git-repo-check", "--ephemeral", "--ignore-user-config", "--ignore-rules"),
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
_LOGIN = ".codex/auth.json"
_RESET = re.compile(r"try again at (?:(\w{3}) (\d+)\w*, (\d{4}) )?(\d+:\d+ [AP]M)", re.I)


class Codex(Backend):
    private_paths = (".codex/auth.json", ".codex/sessions", ".codex/history.jsonl")
    instruction_names = ("AGENTS.md", ".codex", ".agents")
    streams_events = takes_servers = True
    tested = "0.177.3"

    def variables(self, agent: AgentConfig) -> list[str]:
        return ["OPENAI_API_KEY", "CODEX_API_KEY"]

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0] if agent.command else "codex"

    def logins(self) -> dict[str, Path]:
        return {_LOGIN: Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "auth.json"}

    def launch(self, request: LaunchRequest) -> Launch:
        agent, settings = request.agent, list(_SETTINGS)
        (request.home / ".codex").mkdir(exist_ok=True)
        env = {"CODEX_HOME": str(request.home / ".codex")}
        if url := agent.base_url or os.environ.get("OPENAI_BASE_URL"):
            key = json.dumps(agent.api_key_env or "OPENAI_API_KEY")
            provider = f'name="custom",base_url={json.dumps(url)},env_key={key},wire_api="responses"'
            retries = "request_max_retries=1,stream_max_retries=1"
            settings += ["model_provider=custom", f"model_providers.custom={{{provider},{retries}}}"]
        elif agent.api_key_env:
            env["CODEX_API_KEY"] = os.environ[agent.api_key_env]
        elif (openai_key := os.environ.get("OPENAI_API_KEY")) and not (request.home / _LOGIN).exists():
            # `codex exec` does not read OPENAI_API_KEY.
            env["CODEX_API_KEY"] = os.environ.get("CODEX_API_KEY") or openai_key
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


def _server_setting(name: str, server: McpServer) -> str:
    program = {"command": "".join(server.command[:1]), "args": server.command[1:], "env_vars": server.env}
    fields = {
        **({"url": server.url} if server.url else program),
        "required": True,
        "default_tools_approval_mode": "approve",
        "startup_timeout_sec": 60,
        "tool_timeout_sec": 300,
    }
    table = ",".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())
    return f"mcp_servers.{name}={{{table}}}"


def _permissions(request: LaunchRequest) -> list[str]:
    if request.tools == "none":
        return _NO_TOOLS
    if request.is_sandboxed:
        # Its own sandbox cannot start inside ours, and is not needed there.
        return ["-s", "danger-full-access"]
    return [
        "-s",
        "workspace-write",
        *(word for path in request.writable for word in ("--add-dir", str(path))),
    ]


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
    shown = one_line(message, 400)
    if re.search(r"(?i)usage limit|^rate limit", message):
        return Fault(kind="limit", message=shown, retry_at=reset_time(message, datetime.now()))
    if re.search(r"(?i)missing environment variable|quota exceeded|sign in again", message):
        return Fault(kind="refused", message=shown)
    if status := re.search(r"status:? (\d{3})", message):
        return Fault(kind=fault_for_status(int(status[1])), message=shown)
    dropped = re.search(r"(?i)high demand|disconnected|connection|timed out|timeout|at capacity", message)
    return Fault(kind="transient" if dropped else "failed", message=shown)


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
