"""The base class and shared field types for the tables of `signoff.toml`."""

import difflib
import math
import os
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, model_validator

from signoff._core.contract import Glob
from signoff._core.model import Frozen

listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Accepts a single string where a list is expected."""
Names = Annotated[tuple[str, ...], listed]
Globs = Annotated[tuple[Glob, ...], listed]
MAX_NUMBER = 10**15
"""The largest number in a setting. Sums of such numbers still fit into SQLite's integers."""


def _with_known_home(path: str) -> str:
    if path.startswith("~") and os.path.expanduser(path) == path:
        raise ValueError(f"there is no user {path[1:].partition('/')[0]!r}; your own home folder is `~/`")
    return path


UserPath = Annotated[str, AfterValidator(_with_known_home)]
"""A path on this machine, which may start with `~`."""
Paths = Annotated[tuple[UserPath, ...], listed]


def _problem_with(value: object) -> str | None:
    """What is wrong with a value, whichever setting has it."""
    if isinstance(value, list):
        return next(filter(None, (_problem_with(item) for item in value if not isinstance(item, list))), None)
    if isinstance(value, int | float) and MAX_NUMBER < abs(value) < math.inf:
        return f"must be at most {MAX_NUMBER:,}"
    return "must not hold a NUL character" if isinstance(value, str) and "\0" in value else None


def suggestion_for(word: str, known: list[str]) -> str:
    """Return a hint for an unknown name: the closest known name, or else all of them."""
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"known: {', '.join(known)}"


class Table(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_values(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}; {suggestion_for(key, known)}")
            if problem := _problem_with(data[key]):
                raise ValueError(f"{key} {problem}")
        return data
