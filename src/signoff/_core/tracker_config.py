"""The settings under `[tracker]`."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints

from signoff._core.cluster_config import variable_name
from signoff._core.table import Table


def _address(url: str) -> str:
    parts = urlsplit(url := url.strip().rstrip("/"))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('must be the address of the server, such as "https://git.example.com"')
    if re.search(r"[@?#\s]", url):
        raise ValueError("must hold no login, query or space; the token comes from `token_env`")
    return url


def _owner_and_name(repo: str) -> str:
    repo = repo.strip().strip("/").removesuffix(".git")
    if not re.fullmatch(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", repo, re.A):
        raise ValueError('must be "owner/name"')
    return repo


def _label(name: str) -> str:
    if "," in name:
        raise ValueError("must hold no comma, which a tracker reads as the end of a label's name")
    return name.replace("\xa0", " ")


_Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class TrackerConfig(Table):
    kind: Annotated[_Word, StringConstraints(to_lower=True)]
    url: Annotated[str, AfterValidator(_address)] | None = None
    repo: Annotated[str, AfterValidator(_owner_and_name)]
    token_env: Annotated[str, AfterValidator(variable_name)]
    label: Annotated[_Word, AfterValidator(_label)] = "signoff"
    poll_seconds: float = Field(default=30, ge=0.1, le=86_400)
