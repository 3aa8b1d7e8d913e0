"""OpenCode, run headless."""

import json
import re
from pathlib import Path
from typing import Any

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, events_in
from signoff._backends.connection import Connection, model_in
from signoff._backends.errors import fault_from
from signoff._backends.opencode_connection import config_folder, connect, data_folder, private_files
from signoff._core.config import AgentConfig
from signoff._core.faults import Fault
from signoff._core.records import Usage
from signoff._core.text import one_line

_DISABLED_FEATURES = (
    "PROJECT_CONFIG",
    "CLAUDE_CODE",
    "EXTERNAL_SKILLS",
    "MODELS_FETCH",
    "AUTOUPDATE",
    "LSP_DOWNLOAD",
)
_INSPECT_TOOLS = ("read", "glob", "grep", "bash")
_ALLOWED = {"none": (), "inspect": _INSPECT_TOOLS, "edit": (*_INSPECT_TOOLS, "edit")}
_LOGGED_ERROR = re.compile(r'message="stream error" .* small=false .*? error\.error[\w.]*="?(.*?)"?$', re.M)
_LONGEST_OWN_PAUSE = 45
"""In seconds. If the provider names no delay, it tries again sooner than this."""
_PATIENCE = 10
"""In seconds: how long it may wait for a limit by itself, and so keep its context."""


class OpenCode(Backend):
    instruction_names = ("AGENTS.md", ".opencode")
    streams_events = True
    tested = "1.19.5"

    def private_paths(self, checkout: Path) -> list[Path]:
        return [data_folder(), Path.home() / ".local/share/opencode", *private_files()]

    def skill_folders(self) -> list[Path]:
        return [config_folder() / "skills", config_folder() / "skill"]

    def connection(self, agent: AgentConfig, checkout: Path) -> Connection:
        return connect(agent, checkout)

    def silent_fault(self, errors: str, seconds: float) -> Fault | None:
        """It waits as long as a provider's `retry-after` says, even for days. Only its log shows an error."""
        if not (found := _LOGGED_ERROR.findall(errors)):
            return None
        fault = fault_from(found[-1].replace('\\"', '"'))
        if seconds > _LONGEST_OWN_PAUSE:
            return fault._with(kind="limit") if fault.kind == "failed" else fault
        return fault if fault.kind in ("limit", "refused") and seconds > _PATIENCE else None

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0] if agent.command else "opencode"

    def launch(self, request: LaunchRequest) -> Launch:
        agent, model = request.agent, request.connection.model
        allowed = dict.fromkeys(_ALLOWED[request.tools], "allow")
        outside = {f"{path}/*": "allow" for path in request.readable}
        settings: dict[str, Any] = {
            "permission": {"*": "deny", **allowed, **({"external_directory": outside} if outside else {})},
            **request.connection.settings,
            "snapshot": False,
            "share": "disabled",
        }
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED_FEATURES}
        args = [*agent.command[1:], "run", "--format", "json", "--pure", "--title", "signoff"]
        args += ["--print-logs", "--log-level", "ERROR"]
        # OpenCode has no final event: it continues after a "stop" with tool calls, and after compacting.
        return Launch(
            [*args, *(("-m", model) if model and not model_in(agent.args) else ()), *agent.args],
            env | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)},
            speaks_first=False,
        )

    def read(self, output: str, transcript: Transcript) -> None:
        for event in events_in(output):
            match event:
                case {"type": "step_start"}:
                    transcript.text, transcript.finished, transcript.fault = "", False, None
                case {"type": "text", "part": {"text": str(text)}}:
                    transcript.text = transcript.thought = text
                case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                    failed = state.get("status") == "error"
                    transcript.add(
                        tool, state.get("input"), state.get("error" if failed else "output"), failed
                    )
                case {"type": "step_finish", "part": {"tokens": dict(tokens)} as part}:
                    _count_tokens(tokens, part.get("cost"), transcript)
                    transcript.finished = (reason := part.get("reason")) != "tool-calls"
                    if reason in ("length", "content-filter", "error"):
                        transcript.fault = Fault(kind="failed", message=f"its reply ended early ({reason})")
                case {"type": "error", "error": dict(error)}:
                    # A second error only says that there was one.
                    transcript.finished, transcript.fault = True, transcript.fault or _fault(error)


def _count_tokens(tokens: dict[str, Any], cost: float | None, transcript: Transcript) -> None:
    cache, total = tokens.get("cache") or {}, transcript.usage
    transcript.cached_tokens += cache.get("read", 0)
    transcript.usage = Usage(
        tokens_in=total.tokens_in + tokens.get("input", 0) + cache.get("read", 0) + cache.get("write", 0),
        tokens_out=total.tokens_out + tokens.get("output", 0) + tokens.get("reasoning", 0),
        usd=((total.usd or 0) + (cost or 0)) or None,
    )


def _fault(error: dict[str, Any]) -> Fault:
    data, name = error.get("data") or {}, str(error.get("name"))
    message = str(data.get("message") or name)
    if name == "APIError":
        # Only the body tells an empty account from a rate limit.
        fault = fault_from(f"{message} {data.get('responseBody') or ''}", data.get("statusCode"))
        is_dropped = fault.kind == "failed" and not data.get("statusCode")
        return fault._with(kind="transient" if is_dropped else fault.kind, message=one_line(message, 400))
    fault = fault_from(message)
    return fault._with(kind="refused") if name == "ProviderAuthError" else fault
