"""Gemini CLI, run headless."""

import json
import os
import re
from pathlib import Path
from typing import Any

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, describe, events_in
from signoff._core.config import AgentConfig
from signoff._core.faults import Fault, FaultKind, fault_for_status
from signoff._core.records import Usage
from signoff._core.text import one_line

_INSPECT_TOOLS = ["read_file", "glob", "grep_search", "list_directory", "run_shell_command"]
_ALLOWED = {"none": [], "inspect": _INSPECT_TOOLS, "edit": [*_INSPECT_TOOLS, "write_file", "replace"]}
_SETTINGS = {
    "general": {"maxAttempts": 2, "enableAutoUpdate": False},
    "skills": {"enabled": False},
    "advanced": {"ignoreLocalEnv": True},
    "privacy": {"usageStatisticsEnabled": False},
}
_SIGNED_OUT_EXIT_CODE = 41
_STATUS_BY_EXIT_CODE = {status % 256: status for status in (401, 402, 403, 404, 429, 500, 502, 503, 504)}
"""After an HTTP error, Gemini CLI exits with the status code, modulo 256."""
_LOGIN = ".gemini/oauth_creds.json"


class Gemini(Backend):
    private_paths = (".gemini",)
    instruction_names = ("GEMINI.md", ".gemini")
    streams_events = True
    tested = "0.72.0"

    def variables(self, agent: AgentConfig) -> list[str]:
        return ["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_CLOUD_PROJECT"]

    def fault_for_exit(self, code: int) -> FaultKind:
        return (
            "refused"
            if code == _SIGNED_OUT_EXIT_CODE
            else fault_for_status(_STATUS_BY_EXIT_CODE.get(code, 400))
        )

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0] if agent.command else "gemini"

    def logins(self) -> dict[str, Path]:
        return {_LOGIN: Path.home() / _LOGIN}

    def launch(self, request: LaunchRequest) -> Launch:
        agent, folder = request.agent, request.home / ".gemini"
        env = {"GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"}
        if agent.base_url:
            env["GOOGLE_GEMINI_BASE_URL"] = agent.base_url
        if agent.api_key_env:
            env["GEMINI_API_KEY"] = os.environ[agent.api_key_env]
        by_login = (request.home / _LOGIN).exists() and "GEMINI_API_KEY" not in {*env, *os.environ}
        auth = {"security": {"auth": {"selectedType": "oauth-personal" if by_login else "gemini-api-key"}}}
        folder.mkdir(exist_ok=True)
        (folder / "settings.json").write_text(json.dumps(_SETTINGS | auth))
        (folder / "role.toml").write_text(_policy(_ALLOWED[request.tools]))
        args = [
            *agent.command[1:],
            *("-o", "stream-json", "--skip-trust", "--approval-mode", "yolo"),
            *("--policy", str(folder / "role.toml")),
            *(("-m", agent.model) if agent.model else ()),
            *agent.args,
        ]
        return Launch(args, env, final=r'(?m)^\{"type":"result"', escape=_without_includes)

    def read(self, output: str, transcript: Transcript) -> None:
        for event in events_in(output):
            match event:
                case {"type": "init", "model": str(model)}:
                    transcript.model = model
                case {"type": "message", "role": "assistant", "content": str(text)}:
                    transcript.text = transcript.thought = transcript.text + text
                case {"type": "tool_use", "tool_id": str(id), "tool_name": str(tool)}:
                    transcript.open_tools[id] = (tool, event.get("parameters"))
                    transcript.text, transcript.activity = "", describe(tool, event.get("parameters"))
                case {"type": "tool_result", "tool_id": str(id)} if id in transcript.open_tools:
                    result = event.get("output") or (event.get("error") or {}).get("message")
                    transcript.add(*transcript.open_tools.pop(id), result, event.get("status") == "error")
                case {"type": "error", "message": str(message)} if "loop detected" in message.lower():
                    transcript.fault = Fault(kind="loop", message=one_line(message, 400))
                case {"type": "result"}:
                    _read_result(event, transcript)


def _policy(allowed: list[str]) -> str:
    rules = [("*", "deny", 900), *([(allowed, "allow", 901)] if allowed else [])]
    return "".join(
        f'[[rule]]\ntoolName = {json.dumps(tools)}\ndecision = "{decision}"\npriority = {priority}\n'
        for tools, decision, priority in rules
    )


def _without_includes(prompt: str) -> str:
    """Escape each `@`, because Gemini CLI replaces `@path` with that file's content."""
    escaped, changes = re.subn(r"(?<!\\)@", r"\\@", prompt)
    return (
        f"{escaped}\nAbove, a backslash before an at sign is not part of the text.\n" if changes else prompt
    )


def _read_result(event: dict[str, Any], transcript: Transcript) -> None:
    stats = event.get("stats") or {}
    transcript.finished, transcript.cached_tokens = True, stats.get("cached") or 0
    transcript.usage = Usage(
        tokens_in=stats.get("input_tokens") or 0, tokens_out=stats.get("output_tokens") or 0
    )
    if event.get("status") == "error" and not transcript.fault:
        transcript.fault = _fault(str((event.get("error") or {}).get("message") or "an error"))


def _fault(message: str) -> Fault:
    shown = one_line(message, 400)
    if re.search(r"(?i)API key not valid|API_KEY_INVALID", message):
        return Fault(kind="refused", message=shown)
    if re.search(r"(?i)quota|rate limit|RESOURCE_EXHAUSTED|exhausted your", message):
        return Fault(kind="limit", message=shown)
    dropped = re.search(r"(?i)fetch failed|ECONN|timed out|overloaded|unavailable", message)
    return Fault(kind="transient" if dropped else "failed", message=shown)
