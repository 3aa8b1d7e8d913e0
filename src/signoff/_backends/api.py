"""The back end for the built-in agent, which calls a model's API. It is sandboxed like any other agent."""

import compileall
import importlib.util
import json
import os
import sys
from functools import cache
from pathlib import Path

from signoff._backends.base import Backend, Launch, LaunchRequest, Transcript, describe, events_in
from signoff._backends.providers import CLIENT_PACKAGES, provider_of, variables_for
from signoff._core.config import AgentConfig, McpServer
from signoff._core.faults import Fault
from signoff._core.trace import TraceStep, usage_of

# Run with `python -I`, so that no file of the clone can shadow one of signoff's modules.
_BOOTSTRAP = (
    "import gc, os, sys; gc.set_threshold(50_000); "
    "sys.path[:] = os.environ.pop('SIGNOFF_IMPORT_PATH').split(os.pathsep); "
    "from signoff._react.worker import main; main()"
)


@cache
def _compile(package: str) -> None:
    """Compile the package if its installer left no bytecode.

    The sandbox cannot write bytecode, so each call would otherwise take 10 s longer.
    """
    found = importlib.util.find_spec(package)
    if found and found.origin and found.cached and not os.path.exists(found.cached):
        compileall.compile_dir(os.path.dirname(found.origin), quiet=2)


class Api(Backend):
    private_paths = ()
    instruction_names = ()
    streams_events = takes_servers = True

    def variables(self, agent: AgentConfig) -> list[str]:
        return variables_for(agent)

    def program(self, agent: AgentConfig) -> str:
        return sys.executable

    def logins(self) -> dict[str, Path]:
        return {}

    def launch(self, request: LaunchRequest) -> Launch:
        agent, pause = request.agent, min(request.limits.retry_seconds, 5)
        for package in (
            "pydantic_ai",
            CLIENT_PACKAGES.get(provider_of(agent), "openai"),
            "httpx2",
            "genai_prices",
        ):
            _compile(package)
        settings = {
            "agent": agent.model_dump(exclude_defaults=True),
            "tools": request.tools,
            "servers": [s.model_dump(include=set(McpServer.model_fields)) for s in request.servers.values()],
            "keys": [
                *self.variables(agent),
                agent.api_key_env,
                *(n for s in request.servers.values() for n in s.env),
            ],
            "first_pause": pause,
            "seconds": request.limits.attempt_seconds,
        }
        server_paths = [
            word for server in agent.mcp.values() for word in server.command if os.path.isabs(word)
        ]
        env = {
            "SIGNOFF_ORDER": json.dumps(settings),
            "SIGNOFF_IMPORT_PATH": os.pathsep.join(filter(os.path.isabs, sys.path)),
        }
        return Launch(["-I", "-c", _BOOTSTRAP], env, final=r'(?m)^\{"type": "end"', needs=server_paths)

    def read(self, output: str, transcript: Transcript) -> None:
        for event in events_in(output):
            match event:
                case {"type": "step", "step": dict(fields)}:
                    step = TraceStep.model_validate(fields)
                    transcript.steps.append(step)
                    transcript.usage = usage_of(transcript.steps)
                    transcript.activity = describe(step.tool or step.thought, step.arguments)
                case {"type": "wait", "text": str(text)}:
                    transcript.activity = text
                case {"type": "end", "fault": fault}:
                    transcript.finished, transcript.fault = True, fault and Fault.model_validate(fault)
                    if transcript.steps and not fault:
                        transcript.text = transcript.steps[-1].thought
