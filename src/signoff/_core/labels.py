"""Labels name a worker's capabilities. A task, an agent or a measurement can require them."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

MAX_LABELS = 6


def _split(given: object) -> object:
    words = [given] if isinstance(given, str) else given
    if isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        return " ".join(words).replace(",", " ").lower().split()
    return given


def _checked(labels: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,31}", label) for label in labels):
        raise ValueError("a label has up to 32 letters, digits, `_`, `.` and `-`")
    if len(set(labels)) > MAX_LABELS:
        raise ValueError(f"there may be at most {MAX_LABELS} labels")
    return tuple(sorted(set(labels)))


Labels = Annotated[tuple[str, ...], BeforeValidator(_split), AfterValidator(_checked)]
