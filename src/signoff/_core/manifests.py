"""Reads a project's manifests. An agent may have written them, so what does not parse counts as empty."""

import json
import tomllib
from collections.abc import Callable
from typing import Any


def _parsed(parse: Callable[[str], object], text: str) -> dict[str, Any]:
    try:
        value = parse(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def is_broken(name: str, text: str) -> bool:
    """Whether a JSON or TOML file does not parse."""
    parse = json.loads if name.endswith(".json") else tomllib.loads
    return _parsed(lambda text: {"value": parse(text)}, text) == {}


def json_object(text: str) -> dict[str, Any]:
    return _parsed(json.loads, text)


def toml_table(text: str) -> dict[str, Any]:
    return _parsed(tomllib.loads, text)


def table_in(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The table under these nested keys, or an empty one."""
    for key in keys:
        table = value if isinstance(value := table.get(key), dict) else {}
    return table


def strings_in(table: dict[str, Any], key: str) -> list[str]:
    """The strings in the list under this key, if there is such a list."""
    value = table.get(key)
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
