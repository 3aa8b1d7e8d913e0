"""The hooks in a `.pre-commit-config.yaml`. See https://pre-commit.com/#pre-commit-configyaml---hooks."""

import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from signoff._core.manifests import strings_in


class Hook(NamedTuple):
    id: str
    args: list[str]
    filters: list[str]
    """Commands that narrow a list of files to the hook's."""

    def on_its_files(self, argv: Sequence[str]) -> str | None:
        """A command that runs a Python tool on the hook's files. None if those are all of them."""
        steps = ["git ls-files '*.py'", *self.filters, r"tr '\n' '\0'", f"xargs -0 {shlex.join(argv)}"]
        return " | ".join(steps) if self.filters else None


def hooks_in(text: str, paths: Collection[str]) -> list[Hook]:
    """`paths` are the project's files. A damaged file has no hooks."""
    if not text:
        return []
    import yaml

    python = [path for path in paths if path.endswith(".py")]
    try:
        config = yaml.safe_load(text)
        return [_hook(config, hook, python) for repo in config["repos"] for hook in repo.get("hooks", ())]
    except (yaml.YAMLError, re.error, RecursionError, TypeError, KeyError, AttributeError, ValueError):
        return []


def _hook(config: dict[str, Any], hook: dict[str, Any], python: list[str]) -> Hook:
    filters = []
    for table in (config, hook):
        if (pattern := table.get("files")) and not all(re.search(pattern, path) for path in python):
            filters.append(f"grep -E {_for_grep(pattern)}")
        if (pattern := table.get("exclude")) and any(re.search(pattern, path) for path in python):
            filters.append(f"grep -vE {_for_grep(pattern)}")
    usual = ["--ignore-missing-imports"] if hook["id"] == "mypy" and "entry" not in hook else []
    return Hook(str(hook["id"]), strings_in(hook, "args") if "args" in hook else usual, filters)


def _for_grep(pattern: str) -> str:
    if pattern.lstrip().startswith("(?x)"):
        pattern = re.sub(r"#.*|\s", "", pattern).removeprefix("(?x)")
    return shlex.quote(pattern.replace("(?:", "(").replace(r"\d", "[0-9]"))
