"""Lenient access to other tools' JSON objects: keys in any letter case, and numbers in place of strings."""

import json
import re
from collections import Counter
from typing import Any

from signoff._core.errors import UsageError
from signoff._core.text import one_line

_BOOLEANS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0", ""), False)


def _normalized_key(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").strip()


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return (
        ""
        if value is None
        else value.strip()
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
    )


def has(value: Any, *names: str) -> bool:
    """Whether the value is an object with any of these fields."""
    return isinstance(value, dict) and not set(map(_normalized_key, value)).isdisjoint(
        map(_normalized_key, names)
    )


class Fields:
    """One JSON object. `unread` counts the fields not read yet, so that the import can report them."""

    def __init__(self, value: Any, where: str, unread: Counter[str]) -> None:
        if not isinstance(value, dict):
            raise UsageError(f"{where} is not an object: {one_line(as_text(value), 60)}")
        self.where, self._unread = where, unread
        self._values = {_normalized_key(name): item for name, item in value.items()}
        self._unread_names = {
            _normalized_key(name): name for name, item in value.items() if item not in (None, "", [], {})
        }
        unread.update(self._unread_names.values())

    def get(self, *names: str) -> Any:
        """The value of the first of these fields that is not empty."""
        for name in map(_normalized_key, names):
            if self._values.get(name) not in (None, "", []):
                if name in self._unread_names:
                    self._unread[self._unread_names.pop(name)] -= 1
                return self._values[name]
        return None

    def text(self, *names: str) -> str:
        return as_text(self.get(*names))

    def items(self, *names: str) -> list[Any]:
        value = self.get(*names)
        return [] if value is None else value if isinstance(value, list) else [value]

    def texts(self, *names: str) -> list[str]:
        return list(filter(None, map(as_text, self.items(*names))))

    def objects(self, name: str) -> list["Fields"]:
        return [
            Fields(item, f"{self.where}, {name} item {number}", self._unread)
            for number, item in enumerate(self.items(name), 1)
        ]

    def flag(self, name: str) -> bool:
        if (word := self.text(name).lower()) not in _BOOLEANS:
            raise UsageError(f"{self.where}: {name} must be true or false, not {one_line(word, 40)!r}")
        return _BOOLEANS[word]

    def rank(self) -> float:
        """The priority as a number. Lower is more urgent."""
        word = self.text("priority").lower().removeprefix("p")
        named = {"critical": 0, "high": 1, "medium": 2, "": 2, "low": 3}
        return named[word] if word in named else float(word) if re.fullmatch(r"-?\d+(\.\d+)?", word) else 2

    def sections(self, *names: str) -> str:
        """These fields as prose, each under its name."""
        found = ((name, self.text(name)) for name in names)
        return "\n\n".join(f"{name.replace('_', ' ').capitalize()}: {text}" for name, text in found if text)
