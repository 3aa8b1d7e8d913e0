"""Runs the built-in agent as a program that plays a role in a clone and prints its steps as JSON lines."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from signoff._core.config import AgentConfig, Limits, McpServer
from signoff._core.errors import UsageError
from signoff._core.faults import Fault, FaultKind
from signoff._core.secrets import KEY_PATTERN
from signoff._core.text import clip
from signoff._core.trace import TraceStep
from signoff._host.jobs import JobSpec
from signoff._react.engine import Engine
from signoff._react.files import Files
from signoff._react.memory import Memory
from signoff._react.shell import shell_tool
from signoff._react.tool import Tool

_MAX_LOGGED_CHARS = 10_000
_NOTE_TOOLS = ("remember", "forget")
"""Tools that a role does not have, because it keeps no notes between runs."""


def _emit(type: str, **fields: Any) -> None:
    print(json.dumps({"type": type, **fields}), flush=True)


def _tools(access: str, secret_names: list[str]) -> list[Tool]:
    folder = Path.cwd()

    @contextmanager
    def confine(argv: list[str], seconds: float) -> Iterator[JobSpec]:
        """Adds no sandbox, because this process already runs in one."""
        env = {name: value for name, value in os.environ.items() if name not in secret_names}
        yield JobSpec(argv, str(folder), env, seconds, KEY_PATTERN, contained=False)

    shell = shell_tool(confine, undo_in=None if access == "edit" else folder)
    return [*Files(folder).tools(writing=access == "edit"), shell]


def _report(step: TraceStep) -> None:
    _emit("step", step=step._with(result=step.result and clip(step.result, _MAX_LOGGED_CHARS)).model_dump())


def main() -> None:
    _emit("start")
    settings = json.loads(os.environ.pop("SIGNOFF_ORDER"))
    config, access = AgentConfig.model_validate(settings["agent"]), settings["tools"]
    irreversible = tuple(name for name in config.irreversible if name not in _NOTE_TOOLS)
    engine = Engine(
        config._with(mcp={} if access == "none" else config.mcp, irreversible=irreversible),
        [] if access == "none" else _tools(access, settings["keys"]),
        Memory(None),
        Limits(idle_seconds=settings["seconds"]),
        read_only=access != "edit",
        granted=[McpServer.model_validate(server) for server in settings["servers"]],
        unattended=True,
        first_pause=settings["first_pause"],
        retries=2,  # After that, the run that started this process waits or falls back.
        on_note=lambda text: _emit("wait", text=text),
    )
    try:
        trace = engine.resume(engine.begin(sys.stdin.buffer.read().decode(errors="replace")), _report)
    except UsageError as error:
        _emit("end", fault=Fault(kind="refused", message=str(error)).model_dump())
        return
    kinds: dict[str | None, FaultKind] = {"stuck": "loop", "limit": "timeout"}
    fault = engine.fault or Fault(kind=kinds.get(trace.stop, "failed"), message=trace.reason)
    _emit("end", fault=None if trace.stop == "done" else fault.model_dump())
