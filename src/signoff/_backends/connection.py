"""How an agent reaches its model, as the user's own settings for that program decide it."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from signoff._core.config import AgentConfig
from signoff._core.errors import UsageError
from signoff._core.text import one_line

Settings = dict[str, Any]
NO_ACCOUNT = "no login or key found"


class ConnectionProblem(UsageError):
    """The call could not go where the user's own program would send it, so it is not made."""


@dataclass(frozen=True)
class Login:
    """A JSON file with tokens. The call gets a copy, which is kept the same as the user's file."""

    path: Path
    keys: Sequence[str] = ()
    """If given, the copy has only these of the file's entries."""
    expires: float | None = None
    """When its access token ends, if renewing that uses up the refresh token."""


@dataclass(frozen=True)
class Helper:
    """The user's program that prints a credential. It needs their home, so it runs outside the sandbox."""

    argv: Sequence[str]
    seconds: float = 300
    """How long its output is good for."""
    cwd: str | None = None


@dataclass(frozen=True)
class Connection:
    provider: str = ""
    account: str = ""
    model: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    """The part of the user's settings that the back end passes on."""
    logins: Mapping[str, Login] = field(default_factory=dict)
    """By their relative path in the call's home."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """Files that are copied into the call's home and never back, by their relative path there."""
    helpers: Mapping[str, Helper] = field(default_factory=dict)
    """By the name of the file in `LaunchRequest.supplies` that holds the output."""

    def __str__(self) -> str:
        return (
            f"{self.provider}, {self.account}, {f'model {self.model}' if self.model else 'its default model'}"
        )


def folder_from(variable: str, in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / in_home).expanduser().absolute()


def host_of(url: str) -> str:
    """The part of an address that can be shown: the rest may hold a key."""
    return urlsplit(url if "//" in url else f"//{url}").netloc.rpartition("@")[2]


def matching(pattern: str, variables: Mapping[str, Any]) -> dict[str, str]:
    named = (item for item in variables.items() if re.fullmatch(pattern, item[0]))
    return {name: str(value) for name, value in named if value is not None}


def options_in_command(agent: AgentConfig) -> Sequence[str]:
    """The words of `command` after the program's name. Those before it are a wrapper's, such as `npx -p`."""
    names = [os.path.basename(word) for word in agent.command]
    return next((agent.command[n + 1 :] for n, name in enumerate(names) if agent.kind in name), ())


def options_of(agent: AgentConfig) -> list[str]:
    return [*options_in_command(agent), *agent.args]


def without_option(agent: AgentConfig, *names: str) -> AgentConfig:
    """For an option whose value the connection has taken up."""

    def kept(words: Sequence[str]) -> list[str]:
        pairs = zip(["", *words], words, strict=False)
        return [word for before, word in pairs if before not in names and word.partition("=")[0] not in names]

    options = options_in_command(agent)
    program = agent.command[: len(agent.command) - len(options)]
    return agent._with(command=(*program, *kept(options)), args=tuple(kept(agent.args)))


def option_in(args: Sequence[str], *names: str) -> list[str]:
    """The values that a command line gives to an option."""
    words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [value for name, value in pairwise(words) if name in names]


def model_in(args: Sequence[str]) -> str | None:
    return next(reversed(option_in(args, "-m", "--model")), None)


def model_named_for(agent: AgentConfig) -> str | None:
    return model_in(agent.args) or agent.model or model_in(options_in_command(agent))


def at(settings: Any, *keys: str) -> Any:
    """The value under these keys, or None if there is none."""
    return reduce(lambda table, key: table.get(key) if isinstance(table, dict) else None, keys, settings)


def table_at(settings: Any, *keys: str) -> Settings:
    return found if isinstance(found := at(settings, *keys), dict) else {}


def merged(*layers: Settings) -> Settings:
    """Later layers win. Tables are merged, and other values replaced."""
    result: Settings = {}
    for key, value in (item for layer in layers for item in layer.items()):
        are_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if are_tables else value
    return result


def read_settings(path: Path, parse: Callable[[str], Any] = json.loads) -> Settings:
    """A missing or empty file has no settings. One that cannot be read may name a provider, so it raises."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
        settings = parse(text) if text.strip() else {}
    except (OSError, ValueError, RecursionError) as error:
        reason = one_line(str(error), 200)
        raise ConnectionProblem(f"cannot tell its provider, since {path} cannot be read: {reason}") from error
    if not isinstance(settings, dict):
        raise ConnectionProblem(f"cannot tell its provider, since {path} holds no table of settings")
    return settings


def read_login(path: Path) -> Settings:
    """The program itself takes a damaged login for none."""
    try:
        return read_settings(path)
    except ConnectionProblem:
        return {}


def json_with_comments(text: str) -> Any:
    import json5

    return json5.loads(text)


def variables_in(text: str) -> dict[str, str]:
    """Parses a `.env` file."""
    import io

    import dotenv

    return {name: value or "" for name, value in dotenv.dotenv_values(stream=io.StringIO(text)).items()}


def seconds_from_milliseconds(value: Any) -> float | None:
    return value / 1000 if isinstance(value, int | float) and value > 0 else None
