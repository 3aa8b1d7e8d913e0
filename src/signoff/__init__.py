"""signoff keeps coding agents working for days, and counts only what is proved.

The names in `__all__` are the public API. Modules that start with an underscore are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signoff._api.project import Project
    from signoff._api.setup import Diagnosis
    from signoff._api.upkeep import Pruned
    from signoff._api.views import Status, TaskDetail
    from signoff._core.contract import Contract, Criterion
    from signoff._core.errors import SignoffError, UsageError
    from signoff._core.receipt import Receipt
    from signoff._core.records import Event, Finding, Lesson, Progress, Request, Task
    from signoff._loops.verify import Verdict

__all__ = [
    "Contract",
    "Criterion",
    "Diagnosis",
    "Event",
    "Finding",
    "Lesson",
    "Progress",
    "Project",
    "Pruned",
    "Receipt",
    "Request",
    "SignoffError",
    "Status",
    "Task",
    "TaskDetail",
    "UsageError",
    "Verdict",
]

_MODULES = (
    "_core.errors",
    "_core.contract",
    "_core.records",
    "_core.receipt",
    "_api.views",
    "_api.project",
    "_api.setup",
    "_api.upkeep",
    "_loops.verify",
)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `signoff --help` starts quickly."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"signoff.{module}"), name, None):
            return found
    raise AttributeError(f"module 'signoff' has no attribute {name!r}")
