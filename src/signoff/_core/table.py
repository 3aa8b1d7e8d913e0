"""The base class and shared field types for the tables of `signoff.toml`."""

import difflib
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from signoff._core.contract import Glob
from signoff._core.model import Frozen

listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Accepts a single string where a list is expected."""
Names = Annotated[tuple[str, ...], listed]
Globs = Annotated[tuple[Glob, ...], listed]


def suggestion_for(word: str, known: list[str]) -> str:
    """Return a hint for an unknown name: the closest known name, or else all of them."""
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"known: {', '.join(known)}"


class Table(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}; {suggestion_for(key, known)}")
        return data
