"""What a back end must do: say how to start its program, and read what that prints."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from signoff._backends.connection import Connection
from signoff._backends.errors import kind_of
from signoff._core.config import AgentConfig, Limits, McpServer
from signoff._core.faults import Fault, FaultKind
from signoff._core.records import Usage
from signoff._core.text import digest, one_line
from signoff._core.trace import TraceStep

Tools = Literal["none", "inspect", "edit"]
"""What an agent may do: use no tools, read files and run commands, or also edit files."""
_MAX_RECORD = 1 << 24


@dataclass(frozen=True)
class LaunchRequest:
    """One call, as a back end sees it."""

    agent: AgentConfig
    tools: Tools
    schema: Mapping[str, Any] | None
    home: Path
    is_sandboxed: bool
    writable: Sequence[Path] = ()
    """Writable paths outside the clone and the home, for a program that has its own sandbox."""
    limits: Limits = field(default_factory=Limits)
    servers: Mapping[str, McpServer] = field(default_factory=dict)
    """The MCP servers whose tools the agent gets, regardless of `tools`."""
    connection: Connection = field(default_factory=Connection)
    supplies: Path = Path()
    """A folder that the agent can only read, with the output of the connection's helpers."""
    readable: Sequence[Path] = ()
    """Folders outside the clone that the agent's tools should read, such as those of skills."""


@dataclass(frozen=True)
class Launch:
    args: list[str]
    env: dict[str, str] = field(default_factory=dict)
    final: str | None = None
    """A regular expression for the last event, if the program streams events."""
    speaks_first: bool = True
    """Whether a program that streams events prints one before its model has answered."""
    needs: Sequence[str] = ()
    """Paths that must stay visible in the sandbox, besides those in the arguments and variables."""
    escape: Callable[[str], str] = str
    """Escapes the prompt, so that the program does not take any of it for a command."""
    through: Sequence[str] = ()
    """A command that is started instead, and gets the program and `args` as its arguments."""
    writable: Sequence[Path] = ()
    cancel_file: Path | None = None
    """If set, this file is created a moment before the program is ended, so that it can stop by itself."""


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
    """The id of the last message whose tokens are included in `usage`."""
    fault: Fault | None = None
    resets_at: float | None = None
    _billed: Usage = field(default_factory=Usage)
    """The value of `usage` when the last step was recorded."""
    finished: bool = False
    thought: str = ""
    """What the model has said since its last tool call."""

    def add(self, tool: str, arguments: Any, result: Any, failed: bool = False) -> None:
        """Record a finished tool call, with the tokens that were used since the previous one."""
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

    def count_if_unreported(self, requests: Iterable[tuple[int, int, int]]) -> None:
        """Take the tokens from these requests, each with those that went in, were cached and came out."""
        if not (self.usage.tokens_in or self.usage.tokens_out):
            read, self.cached_tokens, wrote = (max(sum(n), 0) for n in zip((0, 0, 0), *requests, strict=True))
            self.usage = self.usage._with(tokens_in=read, tokens_out=wrote)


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
    """Return the servers in the JSON format that most MCP clients read."""
    listed = {
        name: {"type": "http", "url": server.url}
        if server.url
        else {"command": server.command[0], "args": server.command[1:]}
        for name, server in servers.items()
    }
    return json.dumps({"mcpServers": listed})


class Backend(ABC):
    @abstractmethod
    def private_paths(self, checkout: Path) -> list[Path]:
        """Its logins, settings and past sessions, wherever variables move them. Every sandbox hides them."""

    def own_variables(self, checkout: Path) -> dict[str, str]:
        """The variables that its settings set. They may name files with credentials."""
        return {}

    @property
    @abstractmethod
    def instruction_names(self) -> tuple[str, ...]:
        """The names of the files and folders in a project that its program obeys.

        They are taken out of an auditor's copy. `X.md` also stands for variants such as `X.local.md`.
        """

    streams_events: bool
    tested: str | None = None
    """The version of its program that the conformance suite runs."""
    takes_servers: bool = False
    needs_command: bool = False

    def skill_folders(self) -> list[Path]:
        """Where the user keeps skills for its program."""
        return []

    @abstractmethod
    def connection(self, agent: AgentConfig, checkout: Path) -> Connection:
        """How the user's own program would reach a model. Raises ConnectionProblem if a call could not."""

    def fault_for_exit(self, code: int, errors: str) -> FaultKind:
        """Why the program failed, from its exit code and standard error. Used if no event says so."""
        return "refused" if kind_of(errors) == "refused" else "failed"

    def silent_fault(self, errors: str, seconds: float) -> Fault | None:
        """The fault that the program is sitting out, if all it has done for so long is to print `errors`."""
        return None

    def read_records(self, home: Path, transcript: Transcript) -> None:
        """Add the model and the tokens that the program noted in its home but did not print."""
        return

    @abstractmethod
    def program(self, agent: AgentConfig) -> str: ...

    @abstractmethod
    def launch(self, request: LaunchRequest) -> Launch: ...

    @abstractmethod
    def read(self, output: str, transcript: Transcript) -> None:
        """Parse more complete lines of standard output into the transcript."""


def events_in(output: str) -> Iterator[dict[str, Any]]:
    for text in output.split("\n"):
        try:
            event = json.loads(text) if text.startswith("{") else None
        except (ValueError, RecursionError):
            continue
        if event:
            yield event


def records_in(home: Path, pattern: str) -> Iterator[dict[str, Any]]:
    """The JSON lines of these files. The agent could write there, so only plain files count."""
    for path in sorted(home.resolve().glob(pattern)):
        if path.is_file() and path.resolve() == path:
            with path.open(encoding="utf-8", errors="replace") as file:
                for line in iter(lambda: file.readline(_MAX_RECORD), ""):
                    yield from events_in(line)


def describe(tool: str, arguments: Any) -> str:
    """Summarize a tool call in one line: the tool and its first argument."""
    main = next(iter(arguments.values()), "") if isinstance(arguments, dict) else arguments
    return one_line(f"{tool} {main}", 120)
