"""Gemini CLI, run headless."""

import json
import re
from pathlib import Path
from typing import Any

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, describe, events_in, records_in
from signoff._backends.connection import Connection, at, model_in, options_of
from signoff._backends.errors import fault_from
from signoff._backends.gemini_connection import config_folder, connect, own_variables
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
_CANNOT_START_EXIT_CODES = (41, 44, 52, 55)
"""It is signed out, or its sandbox, its settings or its trust in the folder stop it."""
_STATUS_BY_EXIT_CODE = {status % 256: status for status in (401, 402, 403, 404, 429, 500, 502, 503, 504)}
"""After an HTTP error, Gemini CLI exits with the status code, modulo 256."""


class Gemini(Backend):
    instruction_names = ("GEMINI.md", ".gemini")
    streams_events = True
    tested = "0.72.0"

    def private_paths(self, checkout: Path) -> list[Path]:
        return [config_folder(), Path.home() / ".gemini", checkout / ".gemini/.env"]

    def own_variables(self, checkout: Path) -> dict[str, str]:
        return own_variables(checkout) if config_folder().exists() else {}

    def skill_folders(self) -> list[Path]:
        return [config_folder() / "skills"]

    def connection(self, agent: AgentConfig, checkout: Path) -> Connection:
        return connect(agent, checkout)

    def fault_for_exit(self, code: int, errors: str) -> FaultKind:
        if code in _CANNOT_START_EXIT_CODES:
            return "refused"
        status = _STATUS_BY_EXIT_CODE.get(code)
        return fault_for_status(status) if status else super().fault_for_exit(code, errors)

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0] if agent.command else "gemini"

    def launch(self, request: LaunchRequest) -> Launch:
        agent, model, folder = request.agent, request.connection.model, request.home / ".gemini"
        env = {"GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"}
        folder.mkdir(exist_ok=True)
        (folder / "settings.json").write_text(json.dumps(_SETTINGS | request.connection.settings))
        (folder / "role.toml").write_text(_policy(_ALLOWED[request.tools]))
        args = [
            *agent.command[1:],
            *("-o", "stream-json", "--skip-trust", "--approval-mode", "yolo"),
            *("--policy", str(folder / "role.toml")),
            *(("-m", model) if model and not model_in(options_of(agent)) else ()),
            *(word for path in request.readable for word in ("--include-directories", str(path))),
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
                case {"type": "error", "severity": "error", "message": str(message)}:
                    transcript.fault = fault_from(message)  # The result may then say only that it failed.
                case {"type": "result"}:
                    _read_result(event, transcript)

    def read_records(self, home: Path, transcript: Transcript) -> None:
        """It prints tokens only at its end. Its chat files have each message, again whenever that changes."""
        requests: dict[str, tuple[int, int, int]] = {}
        for record in records_in(home, ".gemini/tmp/*/chats/**/*.jsonl"):
            match record:
                case {
                    "id": str(id),
                    "tokens": {"input": int(read), "cached": int(cached), "total": int(total)},
                }:
                    requests[id] = (read, cached, total - read)
        transcript.count_if_unreported(requests.values())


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
    read, wrote = stats.get("input_tokens") or 0, stats.get("output_tokens") or 0
    # Only the total includes the tokens of its thinking, which are billed as output.
    transcript.usage = Usage(tokens_in=read, tokens_out=max(wrote, (stats.get("total_tokens") or 0) - read))
    if event.get("status") != "error":
        transcript.fault = transcript.fault if transcript.fault and transcript.fault.kind == "loop" else None
    elif (message := at(event, "error", "message")) or not transcript.fault:
        transcript.fault = fault_from(str(message or "an error"))
