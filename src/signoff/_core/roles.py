"""The roles that agents play, and how their calls differ."""

from typing import Literal, NamedTuple, get_args

Role = Literal[
    "manager",
    "executor",
    "auditor",
    "examiner",
    "supervisor",
    "reviewer",
    "planner",
    "critic",
    "researcher",
    "red",
    "coordinator",
    "green",
    "refactor",
]
ROLES: tuple[Role, ...] = get_args(Role)


class RoleProperties(NamedTuple):
    has_own_clone: bool = False
    """It shares no clone with other roles, and so no caches or installed files either."""
    sees_history: bool = True
    may_edit_its_copy: bool = False
    """Edits to a copy that it was given to read do not void its reply, which is checked in other ways."""


_PROPERTIES = {
    "red": RoleProperties(has_own_clone=True, may_edit_its_copy=True),
    "green": RoleProperties(has_own_clone=True, sees_history=False),
    "refactor": RoleProperties(has_own_clone=True, sees_history=False),
}


def properties_of(role: str) -> RoleProperties:
    return _PROPERTIES.get(role, RoleProperties())
