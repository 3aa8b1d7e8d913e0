"""The options with which a loop configures the verified step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from signoff._checks import STANDARD_CHECKS, checks_where
from signoff._checks.context import Check
from signoff._core.receipt import Measured
from signoff._core.records import Attempt, Task
from signoff._core.roles import Role
from signoff._host.store import Edit

_FIXABLE_BUT_NO_GUARD = ("executor", "audit", "auditor's test", "review", "approval", "together")
FIXABLE_CHECKS = frozenset((*checks_where(lambda guard: guard.fixable), *_FIXABLE_BUT_NO_GUARD))


@dataclass(frozen=True)
class StepOptions:
    role: Role = "executor"
    """Who does the work. Its prompt is the template of that name."""
    prompt_variables: Callable[[Task, Attempt], dict[str, Any]] = field(default=lambda task, attempt: {})
    """Returns prompt variables to add to the executor's standard ones."""
    checks: dict[str, Check] = field(default_factory=STANDARD_CHECKS.copy)
    audited: bool = True
    resume_after: frozenset[str] = FIXABLE_CHECKS
    """The next attempt continues from a failed candidate only if all its failed checks are among these."""
    title: Callable[[Task, Attempt], str] = field(default=lambda task, attempt: task.title)
    """What follows the task's id in the commit's subject."""
    commit_text: Callable[[str], str] = field(default=lambda text: text)
    """Rewrites the subject and the body of each commit."""
    may_decline: Callable[[Task], bool] = field(default=lambda task: False)
    """Whether the task is dropped, and not escalated, if its executor gives up."""
    hides_tests: bool = False
    """If True, the prompt has only `prompt_variables`, and the locked tests ship but are not in the clone."""
    keeps_edit: Callable[[Edit], bool] | None = None
    """Which of the agent's edits go into the candidate, if not all."""
    before_proof: Callable[[Task, Attempt], bool] = field(default=lambda task, attempt: True)
    """Called when there is a candidate, which it may replace or fail. Returns False to put the proof off."""
    measured: Callable[[Attempt], Measured | None] = field(default=lambda attempt: None)
    """For the receipt: the measurement on which an attempt ships, if any."""
    batched: bool = True
    """Whether the merge queue may prove these candidates together with others."""

    @property
    def amendable(self) -> bool:
        """Whether the loop has a manager, who can grant the permissions that a candidate lacks."""
        return self.role == "executor"
