"""Decides which files `harden` covers, and reads its settings from `.autoresearch.yml`."""

import re
from typing import Any, NamedTuple

from pydantic import ValidationError

from signoff._core.errors import UsageError
from signoff._core.globs import matches
from signoff._core.harden_config import HardenConfig
from signoff._core.model import explain
from signoff._core.table import suggestion_for
from signoff._core.text import one_line

YAML_NAME = ".autoresearch.yml"
MAX_YAML = 100_000
_VENDORED = ("vendor/", "third_party/", "node_modules/", "/dist/", "*.min.js")
"""Vendored and built files. They are left out unless `include` is set."""
_FIELD_BY_KEY = {"include": "include", "exclude": "exclude", "max_cycles": "cycles"}
_UNUSED = ("mode", "parallel")
_KEYS = [*_FIELD_BY_KEY, "test_command", "teams", *_UNUSED]


def covers(settings: HardenConfig, path: str) -> bool:
    included = matches(settings.include, path) if settings.include else not matches(_VENDORED, path)
    return included and not matches(settings.exclude, path)


class YamlSettings(NamedTuple):
    settings: HardenConfig
    suite: str | None = None
    notes: tuple[str, ...] = ()


def parse_yaml(text: str) -> YamlSettings:
    import yaml

    try:
        data = yaml.safe_load(text.replace("\N{NO-BREAK SPACE}", " "))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        hint = "; put a pattern that starts with * in quotes" if "alias" in str(error) else ""
        raise UsageError(f"{YAML_NAME} is not valid YAML: {one_line(str(error), 400)}{hint}") from error
    if not isinstance(data, dict | None):
        raise UsageError(f"{YAML_NAME} must hold lines such as `max_cycles: 3`")
    given = {str(k).lower().replace("-", "_"): v for k, v in (data or {}).items() if v is not None}
    for key in sorted(given.keys() - _KEYS):
        raise UsageError(f"{YAML_NAME}: unknown key {one_line(key)!r}; {suggestion_for(key, _KEYS)}")
    notes = [f"{YAML_NAME}: {key} has no effect here" for key in _UNUSED if key in given]
    fields = {name: given[key] for key, name in _FIELD_BY_KEY.items() if key in given}
    fields |= {key: _patterns(fields[key]) for key in ("include", "exclude") if key in fields}
    if "teams" in given:
        if (teams := _names(given["teams"])) - {"refactor"} == {"red", "green"}:
            fields["refactor"] = "refactor" in teams
        else:
            notes.append(f"{YAML_NAME}: teams must be red, green and perhaps refactor; all three will work")
    if not isinstance(suite := given.get("test_command"), str | None):
        raise UsageError(f"{YAML_NAME}: test_command must be one command, as text")
    try:
        return YamlSettings(HardenConfig.model_validate(fields), (suite or "").strip() or None, tuple(notes))
    except ValidationError as error:
        raise UsageError(f"{YAML_NAME}: {explain(error).replace('cycles:', 'max_cycles:')}") from error


def _patterns(value: Any) -> Any:
    """Normalise patterns: split a string into a list, drop empty items, and turn backslashes into slashes."""
    items = re.split(r"[,;\n]", value) if isinstance(value, str) else value
    if not isinstance(items, list):
        return items
    kept = (item for item in items if (item.strip() if isinstance(item, str) else item is not None))
    return [item.replace("\\", "/") if isinstance(item, str) else item for item in kept]


def _names(value: Any) -> set[str]:
    items = value if isinstance(value, list) else value.split(",") if isinstance(value, str) else []
    return {item.strip().lower() if isinstance(item, str) else "" for item in items}
