"""`Agent`, the Python API of the built-in agent."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from signoff._core.config import AgentConfig, Limits, McpServer
from signoff._core.errors import UsageError
from signoff._core.model import explain
from signoff._core.trace import Trace, usage_of
from signoff._react.engine import Engine, Listener
from signoff._react.memory import Memory
from signoff._react.tool import Outcome, Tool


class Agent:
    """The built-in agent. `model` is "PROVIDER:NAME"; a tool is a typed function, a `Tool` or an `McpServer`.

    Runs and notes are kept in the SQLite file `memory`. Without one, runs last as long as the object, and
    there are no notes. Use one object per thread.
    """

    def __init__(
        self,
        model: str,
        *,
        tools: Sequence[Callable[..., Any] | Tool | McpServer] = (),
        instructions: str = "",
        memory: str | os.PathLike[str] | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        protocol: Literal["tools", "text"] = "tools",
        mode: Literal["step", "plan"] = "step",
        steps: int = 100,
        usd: float | None = None,
        context_tokens: int = 100_000,
        reply_tokens: int | None = None,
        images: bool = True,
        irreversible: Sequence[str] = (),
        confirm: bool = False,
    ) -> None:
        try:
            limits = Limits(usd=usd)
            config = AgentConfig(
                kind="api",
                model=model,
                instructions=instructions,
                base_url=base_url,
                api_key_env=api_key_env,
                protocol=protocol,
                mode=mode,
                steps=steps,
                context_tokens=context_tokens,
                reply_tokens=reply_tokens,
                images=images,
                irreversible=irreversible,
            )
        except ValidationError as error:
            raise UsageError(explain(error)) from error
        wrapped = [tool if isinstance(tool, Tool | McpServer) else Tool(tool) for tool in tools]
        self._engine = Engine(config, wrapped, Memory(Path(memory) if memory else None), limits, confirm)

    def run(self, goal: str, *, listener: Listener | None = None) -> Trace:
        """Work on the goal until the run stops. Resumes a waiting or interrupted run with the same goal."""
        return self._engine.resume(self._engine.begin(goal), listener)

    def resume(self, id: str, *, listener: Listener | None = None) -> Trace:
        """Continue a run for up to `steps` more steps."""
        return self._engine.resume(id, listener)

    def approve(self, id: str, *, listener: Listener | None = None) -> Trace:
        """Approve the call that a run is waiting on, and continue the run."""
        return self._engine.decide(id, listener, objection=None)

    def reject(self, id: str, reason: str = "", *, listener: Listener | None = None) -> Trace:
        """Reject the call that a run is waiting on, tell the model why, and continue the run."""
        return self._engine.decide(id, listener, objection=reason)

    def trace(self, id: str) -> Trace:
        return self._engine.memory.stored(id).trace()

    def notes(self) -> dict[int, str]:
        return self._engine.memory.notes()

    def as_tool(self, name: str, description: str) -> Tool:
        """Wrap this agent as a tool for another agent, which pays for it and sees only its answer."""
        engine = self._engine
        has_irreversible = any(isinstance(tool, Tool) and tool.irreversible for tool in engine.tools)
        if has_irreversible or engine.confirm or engine.config.irreversible:
            raise UsageError(f"{name} would wait for approval; give such tools to the outer agent")

        def delegate(goal: str) -> Outcome:
            trace = self.run(goal)
            if trace.stop == "stopped":
                raise KeyboardInterrupt
            text = trace.answer if trace.stop == "done" else f"{name} stopped, {trace.stop}: {trace.reason}"
            return Outcome(text, trace.stop != "done", usage_of(trace.trace))

        return Tool(delegate, name=name, description=description)
