"""What a back end must do: say how to start its program, and read what that prints."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from signoff._core.config import AgentConfig, Limits, McpServer
from signoff._core.faults import Fault, FaultKind
from signoff._core.records import Usage
from signoff._core.text import digest, one_line
from signoff._core.trace import TraceStep

Tools = Literal["none", "inspect", "edit"]


@dataclass(frozen=True)
class LaunchRequest:
    """One call, as a back end sees it."""

    agent: AgentConfig
    tools: Tools
    schema: Mapping[str, Any] | None
    home: Path
    confined: bool
    writable: Sequence[Path] = ()
    """Outside its clone and its home, for a program that confines itself."""
    limits: Limits = field(default_factory=Limits)
    servers: Mapping[str, McpServer] = field(default_factory=dict)
    """Whose tools it gets, whatever `tools` says of its own."""


@dataclass(frozen=True)
class Launch:
    args: list[str]
    env: dict[str, str] = field(default_factory=dict)
    final: str | None = None
    """A pattern for the last event, given by a program that streams events."""
    speaks_first: bool = True
    """Such a program prints an event before its model has answered."""
    needs: Sequence[str] = ()
    """Paths that the sandbox must not take away, besides those in its arguments and variables."""
    escape: Callable[[str], str] = str
    """Keeps the program from taking any of the prompt for a command."""


@dataclass
class Transcript:
    """What has been read of a call's output so far."""

    text: str = ""
    activity: str = ""
    steps: list[TraceStep] = field(default_factory=list)
    open_tools: dict[str, tuple[str, Any]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    cached_tokens: int = 0
    model: str | None = None
    counted: str = ""
    """The last message whose tokens are in `usage`."""
    fault: Fault | None = None
    resets_at: float | None = None
    _billed: Usage = field(default_factory=Usage)
    finished: bool = False
    thought: str = ""
    """What the model has said since its last tool call."""

    def add(self, tool: str, arguments: Any, result: Any, failed: bool = False) -> None:
        """Record a tool call that has ended, with the tokens that were counted since the last."""
        before, self._billed = self._billed, self.usage
        self.steps.append(
            TraceStep(
                number=len(self.steps) + 1,
                thought=self.thought,
                tool=tool,
                arguments=arguments if isinstance(arguments, dict) else {"input": arguments},
                result=result if isinstance(result, str) else json.dumps(_without_images(result)),
                failed=failed,
                tokens_in=self.usage.tokens_in - before.tokens_in,
                tokens_out=self.usage.tokens_out - before.tokens_out,
            )
        )
        self.thought, self.activity = "", describe(tool, arguments)


def _without_images(result: Any) -> Any:
    match result:
        case {"type": "image"}:
            return f"[image {digest(json.dumps(result))[:8]}]"
        case {"content": list(blocks)}:
            return result | {"content": _without_images(blocks)}
        case list():
            return list(map(_without_images, result))
    return result


def servers_as_json(servers: Mapping[str, McpServer]) -> str:
    """In the form that most MCP clients read."""
    listed = {
        name: {"type": "http", "url": server.url}
        if server.url
        else {"command": server.command[0], "args": server.command[1:]}
        for name, server in servers.items()
    }
    return json.dumps({"mcpServers": listed})


class Backend(Protocol):
    streams_events: bool
    tested: str | None = None
    """The version of its program that the conformance suite runs."""
    takes_servers: bool = False

    def variables(self, agent: AgentConfig) -> list[str]:
        """Passed on from the user's environment."""

    def fault_for_exit(self, code: int) -> FaultKind:
        """What an exit code means, where no event has said what went wrong."""
        return "failed"

    def program(self, agent: AgentConfig) -> str: ...

    def confines_itself(self) -> bool: ...

    def logins(self) -> dict[str, Path]:
        """The user's login files, by their place in a fresh home."""

    def launch(self, request: LaunchRequest) -> Launch: ...

    def read(self, output: str, transcript: Transcript) -> None:
        """Take in more whole lines of standard output."""


def events_in(output: str) -> Iterator[dict[str, Any]]:
    for text in output.split("\n"):
        try:
            event = json.loads(text) if text.startswith("{") else None
        except (ValueError, RecursionError):
            continue
        if event:
            yield event


def describe(tool: str, arguments: Any) -> str:
    main = next(iter(arguments.values()), "") if isinstance(arguments, dict) else arguments
    return one_line(f"{tool} {main}", 120)
