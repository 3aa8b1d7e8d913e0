"""The permissions that a contract may lack for a correct candidate to ship, and how to grant them."""

import json
import re
from collections.abc import Iterable

from signoff._core.contract import Contract
from signoff._core.globs import literal, matches
from signoff._core.model import Frozen
from signoff._core.text import one_line

_MAX_PATTERNS = 40


class Expectation(Frozen):
    """What a test or check expected before a change, and what it expects after it."""

    where: str
    old: str
    new: str


class Permissions(Frozen):
    """What a contract lacks. The first three fields are additions to the contract's fields of those names."""

    may_change: tuple[str, ...] = ()
    scope: tuple[str, ...] = ()
    keep_green: bool = False
    from_user: bool = False
    """True if this loosens a check, scope or protected file that the user set. No agent can grant that."""


def combined(parts: Iterable[Permissions]) -> Permissions:
    parts = list(parts)
    return Permissions(
        may_change=tuple(dict.fromkeys(pattern for part in parts for pattern in part.may_change)),
        scope=tuple(dict.fromkeys(pattern for part in parts for pattern in part.scope)),
        keep_green=any(part.keep_green for part in parts),
        from_user=any(part.from_user for part in parts),
    )


def patterns_for(paths: Iterable[str]) -> tuple[str, ...]:
    """Return a pattern for each path. If there are too many for a contract, use their folders instead."""
    names = sorted(set(paths))
    while len(names) > _MAX_PATTERNS and (depth := max(name.count("/") for name in names)):
        names = sorted({name.rpartition("/")[0] if name.count("/") == depth else name for name in names})
    return tuple(map(literal, names))


def granted(contract: Contract, permissions: Permissions) -> Contract:
    """Return the contract with the permissions added. An empty scope allows every path, so it stays empty."""
    return contract._with(
        may_change=tuple(dict.fromkeys((*contract.may_change, *permissions.may_change))),
        scope=contract.scope and tuple(dict.fromkeys((*contract.scope, *permissions.scope))),
        keep_green=contract.keep_green or permissions.keep_green,
    )


def allows(contract: Contract, permissions: Permissions) -> bool:
    """Whether the contract has all of the permissions, perhaps through wider patterns."""

    def cover(patterns: tuple[str, ...], wanted: tuple[str, ...]) -> bool:
        return all(one in patterns or matches(patterns, re.sub(r"^/|\\(?=.)", "", one)) for one in wanted)

    return (
        cover(contract.may_change, permissions.may_change)
        and (not contract.scope or cover((*contract.scope, *contract.may_change), permissions.scope))
        and (contract.keep_green or not permissions.keep_green)
    )


def in_words(permissions: Permissions) -> str:
    lists = {"may_change": permissions.may_change, "scope": permissions.scope}
    parts = [f"{json.dumps(items, ensure_ascii=False)} in {name}" for name, items in lists.items() if items]
    return " and ".join([*parts, *["keep_green"] * permissions.keep_green])


def change_in_words(old: str, new: str) -> str:
    """Old against new, on one line. Empty if both are."""
    old, new = (one_line(" ⏎ ".join(filter(str.strip, text[:2000].splitlines())), 160) for text in (old, new))
    if old and new:
        return f"`{old}` is now `{new}`"
    return f"`{old}` is gone" if old else new and f"`{new}` is new"
