"""OpenCode, run headless."""

import json
import os
import re
from pathlib import Path
from typing import Any

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, events_in
from signoff._core.config import AgentConfig
from signoff._core.faults import Fault, fault_for_status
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


class OpenCode(Backend):
    private_paths = (".local/share/opencode",)
    instruction_names = ("AGENTS.md", ".opencode")
    streams_events = True
    tested = "1.19.5"

    def variables(self, agent: AgentConfig) -> list[str]:
        provider = re.sub(r"\W", "_", (agent.model or "").partition("/")[0]).upper()
        return [f"{provider}_API_KEY"] if provider and not agent.base_url else []

    def program(self, agent: AgentConfig) -> str:
        return agent.command[0] if agent.command else "opencode"

    def logins(self) -> dict[str, Path]:
        data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return {".local/share/opencode/auth.json": data / "opencode/auth.json"}

    def launch(self, request: LaunchRequest) -> Launch:
        agent, model = request.agent, request.agent.model
        allowed = dict.fromkeys(_ALLOWED[request.tools], "allow")
        settings: dict[str, Any] = {
            "permission": {"*": "deny", **allowed},
            "snapshot": False,
            "share": "disabled",
        }
        key = {"apiKey": f"{{env:{agent.api_key_env}}}"} if agent.api_key_env else {}
        if agent.base_url:
            custom = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": agent.base_url, **key}}
            settings["provider"] = {"custom": custom | {"models": {model or "default": {}}}}
            model = f"custom/{model or 'default'}"
        elif key and model:
            settings["provider"] = {model.partition("/")[0]: {"options": key}}
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED_FEATURES}
        args = [*agent.command[1:], "run", "--format", "json", "--pure", "--title", "signoff"]
        # OpenCode has no final event: it continues after a "stop" with tool calls, and after compacting.
        return Launch(
            [*args, *(("-m", model) if model else ()), *agent.args],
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
                    transcript.finished, transcript.fault = True, _fault(error)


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
    message = one_line(str(data.get("message") or name), 400)
    if name == "APIError":
        return Fault(kind=fault_for_status(data.get("statusCode")), message=message)
    refused = name == "ProviderAuthError" or re.search(r"(?i)model not found|api key", message)
    return Fault(kind="refused" if refused else "failed", message=message)
