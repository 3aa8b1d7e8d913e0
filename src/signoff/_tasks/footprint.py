"""Estimates whether two tasks touch the same files, and so should not run at the same time.

A missed overlap costs only a conflict in the merge queue. So `docs` and `src` count as separate, although
`.gitignore` syntax would let both match `docs/src`.
"""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

_WILDCARD = re.compile(r"[*?]|\[.*?]")


class Footprint(NamedTuple):
    globs: tuple[str, ...] = ()
    alone: bool = False

    @classmethod
    def of(cls, scope: Sequence[str], conflicts: Sequence[Sequence[str]]) -> "Footprint":
        """The task's scope, plus the paths of its past conflicts. After two conflicts a task runs alone."""
        conflicted = (f"/{glob.escape(path)}" for paths in conflicts for path in paths)
        return cls((*(g for g in scope if not g.startswith("!")), *conflicted), alone=len(conflicts) > 1)

    def overlaps(self, other: "Footprint") -> bool:
        return self.alone or other.alone or any(overlap(a, b) for a in self.globs for b in other.globs)


@lru_cache(maxsize=10_000)
def overlap(one: str, other: str) -> bool:
    """Whether some path is likely to match both patterns."""
    if _is_unanchored(one) and _is_unanchored(other) and not (_names_files(one) or _names_files(other)):
        return _same_name(one.rstrip("/"), other.rstrip("/"))
    return _share_a_path(_segments(one), _segments(other)) or _named_in(one, other) or _named_in(other, one)


def _is_unanchored(pattern: str) -> bool:
    """A pattern with no slash matches at any depth."""
    return "/" not in pattern.rstrip("/")


def _names_files(pattern: str) -> bool:
    return pattern.startswith("*")


def _named_in(name: str, pattern: str) -> bool:
    literal = (part for part in pattern.split("/") if not _WILDCARD.search(part))
    return _is_unanchored(name) and any(fnmatchcase(part, name.rstrip("/")) for part in literal)


def _segments(pattern: str) -> list[str]:
    parts = pattern.strip("/").split("/")
    may_be_a_folder = pattern.endswith("/") or "." not in parts[-1][1:]
    return [
        *(["**"] if _is_unanchored(pattern) and _names_files(pattern) else []),
        *parts,
        *["**"] * may_be_a_folder,
    ]


def _share_a_path(one: Sequence[str], other: Sequence[str]) -> bool:
    seen, pending = set(), [(0, 0)]
    while pending:
        i, j = place = pending.pop()
        if place in seen or i > len(one) or j > len(other):
            continue
        seen.add(place)
        a, b = "".join(one[i : i + 1]), "".join(other[j : j + 1])
        if "**" in (a, b):
            pending += [(i + 1, j), (i, j + 1)]
        elif a and b and _same_name(a, b):
            pending.append((i + 1, j + 1))
    return (len(one), len(other)) in seen


def _same_name(one: str, other: str) -> bool:
    a, b = _WILDCARD.split(one), _WILDCARD.split(other)
    if len(a) == 1 or len(b) == 1:
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    return (a[0].startswith(b[0]) or b[0].startswith(a[0])) and (
        a[-1].endswith(b[-1]) or b[-1].endswith(a[-1])
    )
