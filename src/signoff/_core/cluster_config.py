"""The settings under `[cluster]`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from signoff._core.labels import Labels
from signoff._core.secrets import KEY_PATTERN
from signoff._core.table import Table, UserPath, listed

NAME = r"\w[\w.-]{0,99}"
_DEFAULT_PORT = 7233


def _with_port(address: str) -> str:
    found = re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?", address.strip(), re.ASCII)
    if not found or not 0 < int(found[2] or _DEFAULT_PORT) < 2**16:
        raise ValueError(f'must be HOST:PORT, such as "temporal.example.com:{_DEFAULT_PORT}"')
    return f"{found[1]}:{found[2] or _DEFAULT_PORT}"


def _name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise ValueError("must have 1 to 100 letters, digits, `_`, `.` and `-`")
    return name


def variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name) or re.search(f"{KEY_PATTERN}|[0-9a-f]{{32}}", name):
        raise ValueError("must be the name of a variable, not the key itself")
    return name


_Name = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_name)]


class ClusterConfig(Table):
    address: Annotated[str, AfterValidator(_with_port)] = f"localhost:{_DEFAULT_PORT}"
    namespace: _Name = "default"
    queue: _Name = "signoff"
    tls: bool = False
    ca: UserPath | None = None
    cert: UserPath | None = None
    key: UserPath | None = None
    server_name: str | None = None
    api_key_env: Annotated[str, AfterValidator(variable_name)] | None = None
    heartbeat_seconds: float = Field(default=60, ge=5, le=86_400)

    # Only a worker reads the settings below.
    name: _Name | None = None
    labels: Labels = ()
    jobs: int = Field(default=1, ge=1, le=256)
    devices: Annotated[tuple[int | str, ...], listed] = ()

    @property
    def encrypted(self) -> bool:
        return self.tls or any((self.ca, self.cert, self.server_name, self.api_key_env))

    @model_validator(mode="after")
    def _cert_and_key_together(self) -> Self:
        if bool(self.cert) != bool(self.key):
            raise ValueError("a client certificate needs both cert and key")
        return self
