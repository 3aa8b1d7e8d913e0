"""Path patterns in `.gitignore` syntax.

Brackets also match literally, so the pattern `app/[user-id]/page.tsx` matches that very path.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from pathspec import GitIgnoreSpec

_BRACKETS = re.compile(r"(\\.)|[\[\]]")
_NESTED_SET = re.compile(r"\[\[|\[[^\]]*(--|&&|~~|\|\|)")
"""Syntax inside a character class that makes Python's `re` warn."""
_ROUTE = re.compile(r"\[+(?!(?:\w-\w)+\])[\w.=-]{2,}\]+(\.([jt]sx?|vue|svelte|astro|mdx))?")
"""A web framework's route segment, such as `[id]` or `[...slug].tsx`."""


def matches(globs: Iterable[str], path: str) -> bool:
    return compiled(tuple(globs)).match_file(path)


def literal(path: str) -> str:
    """Return the pattern that matches exactly this path."""
    pattern = re.sub(r"[*?\\]|^[!#]| $", r"\\\g<0>", path)
    if _brackets_as_classes(pattern) != _brackets_as_literals(pattern):
        pattern = _brackets_as_literals(pattern)
    return pattern if "/" in path else f"/{pattern}"


@lru_cache(maxsize=64)
def compiled(globs: tuple[str, ...]) -> GitIgnoreSpec:
    """Compile the patterns. Raises ValueError for an invalid one, such as a lone `!`."""
    patterns = (re.sub("^#", r"\\#", glob) for glob in globs)
    return GitIgnoreSpec.from_lines(
        variant
        for glob in patterns
        for variant in dict.fromkeys((_brackets_as_literals(glob), _brackets_as_classes(glob)))
    )


def _brackets_as_literals(pattern: str) -> str:
    """Return the pattern with every bracket escaped, so that it matches literally."""
    return _BRACKETS.sub(lambda found: found[1] or f"\\{found[0]}", pattern)


def _brackets_as_classes(pattern: str) -> str:
    """Return the pattern with `*.[ch]` kept as a character class. A route such as `[id]` is escaped."""
    parts = pattern.replace("[[]", r"\[").replace("[]]", r"\]").split("/")
    return "/".join(
        _brackets_as_literals(part) if _ROUTE.fullmatch(part) or not _is_valid(part) else part
        for part in parts
    )


def _is_valid(part: str) -> bool:
    if _NESTED_SET.search(part):
        return False
    try:
        GitIgnoreSpec.from_lines([f"/{part}"] if "[" in part else [])
    except (re.error, ValueError):
        return False
    return True
