"""Path patterns in `.gitignore` syntax, in which a path such as `app/[user-id]/page.tsx` means that path."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pathspec import GitIgnoreSpec

_BRACKETS = re.compile(r"(\\.)|[\[\]]")
_NESTED_SET = re.compile(r"\[\[|\[[^\]]*(--|&&|~~|\|\|)")
"""What Python's `re` warns about in a class."""
_ROUTE = re.compile(r"\[+(?!(?:\w-\w)+\])[\w.=-]{2,}\]+(\.([jt]sx?|vue|svelte|astro|mdx))?")


def matches(globs: Iterable[str], path: str) -> bool:
    return compiled(tuple(globs)).match_file(path)


def literal(path: str) -> str:
    """The pattern for exactly this path."""
    pattern = re.sub(r"[*?\\]|^[!#]| $", r"\\\g<0>", path)
    if _with_classes(pattern) != _without_classes(pattern):
        pattern = _without_classes(pattern)
    return pattern if "/" in path else f"/{pattern}"


@lru_cache(maxsize=64)
def compiled(globs: tuple[str, ...]) -> GitIgnoreSpec:
    """Raises ValueError for a pattern that has no meaning, such as a lone `!`."""
    patterns = (re.sub("^#", r"\\#", glob) for glob in globs)
    return GitIgnoreSpec.from_lines(
        reading
        for glob in patterns
        for reading in dict.fromkeys((_without_classes(glob), _with_classes(glob)))
    )


def _without_classes(pattern: str) -> str:
    """The reading in which every bracket stands for itself."""
    return _BRACKETS.sub(lambda found: found[1] or f"\\{found[0]}", pattern)


def _with_classes(pattern: str) -> str:
    """The reading in which `*.[ch]` is a choice of letters. A route such as `[id]` is still a name."""
    parts = pattern.replace("[[]", r"\[").replace("[]]", r"\]").split("/")
    return "/".join(
        _without_classes(part) if _ROUTE.fullmatch(part) or not _is_valid(part) else part for part in parts
    )


def _is_valid(part: str) -> bool:
    if _NESTED_SET.search(part):
        return False
    try:
        GitIgnoreSpec.from_lines([f"/{part}"] if "[" in part else [])
    except (re.error, ValueError):
        return False
    return True
