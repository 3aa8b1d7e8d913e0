"""The settings of `signoff.toml`."""

import difflib
import tomllib
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from signoff._core.contract import Glob, TreePath
from signoff._core.errors import UsageError
from signoff._core.model import Frozen, explain

FILE_NAME = "signoff.toml"

Role = Literal["manager", "executor", "auditor", "examiner", "supervisor", "reviewer"]
ROLES: tuple[Role, ...] = get_args(Role)

_listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], _listed]
Globs = Annotated[tuple[Glob, ...], _listed]


def nearest(word: str, known: list[str]) -> str:
    """A hint for a name that is not among the known ones."""
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"known: {', '.join(known)}"


class _Table(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}; {nearest(key, known)}")
        return data


class AgentConfig(_Table):
    kind: Annotated[str, StringConstraints(to_lower=True)]
    model: str | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    base_url: str | None = None
    api_key_env: str | None = None
    env: Names = ()
    writable: Names = ()
    fallback: str | None = None


class Roles(_Table):
    default: Names = ()
    manager: Names = ()
    executor: Names = ()
    auditor: Names = ()
    examiner: Names = ()
    supervisor: Names = ()
    reviewer: Names = ()


class Checks(_Table):
    setup: str | None = None
    suite: str | None = None
    quick: str | None = None
    protect: Globs = ()
    network: bool = False
    env: Names = ()
    copy_: Annotated[tuple[TreePath, ...], _listed] = Field(default=(), alias="copy")
    serial: bool = False
    failing_suite: bool = False
    examiner: bool = True
    knockout_seconds: PositiveFloat = 120
    max_file_mb: PositiveFloat = 5


class Limits(_Table):
    rounds: PositiveInt = 40
    usd: PositiveFloat | None = None
    tokens: PositiveInt | None = None
    seconds: PositiveFloat | None = None
    task_rounds: PositiveInt | None = None
    task_usd: PositiveFloat | None = None
    task_tokens: PositiveInt | None = None
    task_seconds: PositiveFloat | None = None
    attempt_seconds: PositiveFloat = 1800
    check_seconds: PositiveFloat = 1800
    idle_seconds: PositiveFloat = 600
    retry_seconds: PositiveFloat = 10
    stalls: PositiveInt = 3


class Lanes(_Table):
    review: Globs = ()
    human: Globs = ()


class Reports(_Table):
    every_minutes: PositiveFloat | None = None
    notify: Names = ()


class SandboxConfig(_Table):
    bubblewrap: bool = True
    allow_unconfined: bool = False
    hide: Names = ()


class Config(_Table):
    agents: dict[str, AgentConfig] = Field(default_factory=dict)
    roles: Roles = Roles()
    checks: Checks = Checks()
    limits: Limits = Limits()
    lanes: Lanes = Lanes()
    reports: Reports = Reports()
    sandbox: SandboxConfig = SandboxConfig()


def parse_config(text: str) -> Config:
    try:
        return Config.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{FILE_NAME} is not valid TOML: {error}") from error
    except ValidationError as error:
        raise UsageError(f"{FILE_NAME}: {explain(error)}") from error
