"""Claude Code, run headless."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from signoff._backends.base import (
    Backend,
    Launch,
    LaunchRequest,
    Transcript,
    describe,
    events_in,
    servers_as_json,
)
from signoff._core.config import AgentConfig
from signoff._core.faults import Fault, FaultKind, fault_for_status
from signoff._core.records import Usage
from signoff._core.text import one_line

_FLAGS = [
    *("-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
    *("--setting-sources", "", "--strict-mcp-config", "--permission-mode", "dontAsk"),
]
_TOOLS = {
    "none": ["--tools", ""],
    "inspect": ["--tools", "Read,Glob,Grep,Bash", "--allowedTools", "Bash"],
    "edit": ["--tools", "Read,Glob,Grep,Edit,Write,Bash", "--allowedTools", "Edit,Write,Bash"],
}
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Claude(Backend):
    private_paths = (
        ".claude.json",
        ".claude/.credentials.json",
        ".claude/projects",
        ".claude/settings.json",
        ".claude/history.jsonl",
    )
    instruction_names = ("CLAUDE.md", ".claude", ".mcp.json")
    streams_events = takes_servers = True
    tested = "2.1.358"

    def variables(self, agent: AgentConfig) -> list[str]:
        return ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN"]

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0] if agent.command else "claude"

    def logins(self) -> dict[str, Path]:
        folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        return {".claude/.credentials.json": folder / ".credentials.json"}

    def launch(self, request: LaunchRequest) -> Launch:
        agent = request.agent
        args = [*agent.command[1:], *_FLAGS, *_TOOLS[request.tools]]
        if request.servers:
            allowed = ",".join(f"mcp__{name}" for name in request.servers)
            args += ["--mcp-config", servers_as_json(request.servers), "--allowedTools", allowed]
        else:
            # This flag would drop MCP servers. The other flags also block the clone's settings and hooks.
            args.append("--safe-mode")
        env = {
            "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "2",
        }
        if agent.model:
            args += ["--model", agent.model]
        if request.schema:
            args += ["--json-schema", json.dumps(request.schema)]
        if sys.platform == "darwin":
            # On macOS the login is in the keychain, which is found through the home folder.
            (request.home / "Library").mkdir()
            (request.home / "Library/Keychains").symlink_to(Path.home() / "Library/Keychains")
        if agent.base_url:
            env["ANTHROPIC_BASE_URL"] = agent.base_url
        if agent.api_key_env:
            env["ANTHROPIC_API_KEY"] = os.environ[agent.api_key_env]
        return Launch([*args, *agent.args], env, final=r'(?m)^\{"type":"result"|[{,]"type":"result",')

    def read(self, output: str, transcript: Transcript) -> None:
        for event in events_in(output):
            match event:
                case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                    _count_tokens(event["message"], transcript)
                    for block in blocks:
                        _read_block(block, transcript)
                case {
                    "type": "rate_limit_event",
                    "rate_limit_info": {"status": "rejected", "resetsAt": int(at)},
                }:
                    transcript.resets_at = at
                case {"type": "result"}:
                    _read_result(event, transcript)


def _count_tokens(message: dict[str, Any], transcript: Transcript) -> None:
    """Keep a running total of tokens, because a call that signoff stops reports no total.

    Each block's event repeats its message's usage, so a message is counted only once.
    """
    match message:
        case {"id": str(id), "model": str(model), "usage": dict(usage)} if id != transcript.counted:
            if read := _tokens_in(usage):
                total, wrote = transcript.usage, usage.get("output_tokens") or 0
                transcript.usage = Usage(
                    tokens_in=total.tokens_in + read, tokens_out=total.tokens_out + wrote
                )
                transcript.cached_tokens += usage.get("cache_read_input_tokens") or 0
                transcript.counted, transcript.model = id, model


def _tokens_in(usage: dict[str, Any]) -> int:
    return sum(usage.get(name) or 0 for name in _INPUT_TOKENS)


def _read_block(block: Any, transcript: Transcript) -> None:
    match block:
        case {"type": "tool_use", "id": str(id), "name": str(name), "input": arguments}:
            transcript.open_tools[id] = (name, arguments)
            transcript.activity = describe(name, arguments)
        case {"type": "tool_result", "tool_use_id": str(id)} if id in transcript.open_tools:
            transcript.add(*transcript.open_tools.pop(id), block.get("content"), bool(block.get("is_error")))
        case {"type": "text", "text": str(text)}:
            transcript.thought = text


def _read_result(event: dict[str, Any], transcript: Transcript) -> None:
    usage, structured = event.get("usage") or {}, event.get("structured_output")
    transcript.finished = True
    transcript.text = json.dumps(structured) if structured else str(event.get("result") or "")
    transcript.usage = Usage(
        tokens_in=_tokens_in(usage),
        tokens_out=usage.get("output_tokens") or 0,
        usd=event.get("total_cost_usd"),
    )
    if event.get("is_error") or event.get("errors"):
        message = one_line(transcript.text or "; ".join(map(str, event.get("errors") or ["an error"])), 400)
        kind = _fault_kind(event.get("api_error_status"), message)
        transcript.fault = Fault(kind=kind, message=message, retry_at=transcript.resets_at)


def _fault_kind(status: int | None, message: str) -> FaultKind:
    if re.search(r"(?i)not logged in|/login|invalid api key|credit balance", message):
        return "refused"
    return fault_for_status(status) if status or re.search(r"(?i)API Error|timed out", message) else "failed"
