"""What the journal holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ConfigDict, Field

from signoff._core.contract import Contract, Lane
from signoff._core.errors import Stop
from signoff._core.model import Frozen
from signoff._core.permissions import Expectation, Permissions, combined

TaskStatus = Literal[
    "todo", "in_progress", "waiting", "blocked", "done", "already_done", "unverified", "dropped"
]
Outcome = Literal["pass", "fail", "error"]
Strength = Literal["proved", "held", "audited", "measured"]
Adviser = Literal["manager", "supervisor"]

FINISHED: tuple[TaskStatus, ...] = ("done", "already_done")
CLOSED: tuple[TaskStatus, ...] = (*FINISHED, "dropped")

AWAITS_A_PERSON = "a person must decide on"

MAX_MESSAGE = 10_000


class Task(Frozen):
    """A card on the board."""

    id: str
    title: str
    status: TaskStatus
    after: tuple[str, ...] = ()
    commit: str | None = None
    goal: int | None = None
    phase: int = 1
    lane: Lane = "auto"
    version: int = 1
    reason: str = ""
    """Why the task has its status, where that needs saying."""
    proof: Strength | None = None
    """How well a finished task is shown: by commands that went from red to green, by commands that stayed
    green, in some part only by the auditor, or by a measurement of `research`.
    """


class RetryState(Frozen):
    """Where a task stands on the ladder."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    agent_index: int = Field(default=0, alias="rung")
    """Which of the role's agents has the task now."""
    since: int = 0
    """Attempts up to this id were made on earlier rungs, or under an earlier contract."""
    afresh: bool = False
    """The next attempt starts from the base, with a list of what failed."""
    refused_gates: int = 0
    split: bool = False
    """Its parts have run, and may have left it nothing to do."""
    consults: int = 0
    brief: str = ""
    conflicts: tuple[tuple[str, ...], ...] = ()
    """The paths of each conflict that its changes have met."""


class Goal(Frozen):
    id: int
    intent: str
    status: Literal["new", "surveyed", "open", "failed", "stuck", "done", "dropped"]
    """A goal is "failed" from a failed audit until the manager has answered it."""
    survey: str = ""
    audited_phase: int = 0
    audits: int = 0
    failed_audits: int = 0
    reason: str = ""
    planned: bool = False
    """It came from `signoff plan`, so no phase starts before the earlier ones are finished."""


class Citation(Frozen):
    """A line that an auditor cited, as signoff read it back."""

    commit: str
    path: str
    line: int
    text: str


class Finding(Frozen):
    """One check's outcome, with its evidence. Only "pass" passes; "error" means that it could not tell."""

    check: str
    outcome: Outcome
    summary: str
    criterion: str | None = None
    command: str | None = None
    output: str = ""
    hidden: bool = False
    """No agent may see more of it than the outcome and the criterion."""
    caveat: bool = False
    """It passes, but names something that was not guarded."""
    tests: tuple[str, ...] = ()
    """The tests that a criterion's command passed, or those that went from red to green."""
    written_by: str | None = None
    """Who wrote the tests that went from red to green: the user, or a role."""
    needs: Permissions | None = None
    """Set if this is no objection under a contract that has these permissions."""
    expectations: tuple[Expectation, ...] = ()
    """What the candidate changes in existing tests and checks, or outside its scope."""
    agent: str | None = None
    """Whose verdict it is, for an audit."""
    citations: tuple[Citation, ...] = ()
    id: int = 0


class Attempt(Frozen):
    """One executor call and what became of it."""

    id: int
    task: str
    version: int
    base: str
    start: str
    stage: Literal["working", "proving", "passed", "failed", "shipped", "abandoned"]
    candidate: str | None = None
    claim: str = ""
    agent: str = ""
    signature: str = ""
    """Equal for attempts that failed in the same way."""
    patch: str = ""
    """Equal for attempts that made the same change."""


class Usage(Frozen):
    tokens_in: int = 0
    tokens_out: int = 0
    usd: float | None = None
    """None where the cost is unknown."""


class Spent(Frozen):
    """What has been used. `usd` leaves out the `unpriced` calls, whose cost is unknown."""

    rounds: int = 0
    calls: int = 0
    unpriced: int = 0
    tokens: int = 0
    usd: float = 0.0
    seconds: float = 0.0


class Amendment(Frozen):
    """One version of a task's contract."""

    task: str
    version: int
    author: str
    reason: str
    contract: Contract


class Request(Frozen):
    """Something that only a person can decide."""

    id: str
    kind: Literal["question", "approval", "amendment"]
    text: str
    task: str | None = None
    goal: int | None = None
    subject: str = ""
    """What is being decided: a patch's hash, or a proposed contract as JSON."""
    version: int = 0
    state: Literal["open", "approved", "rejected", "answered", "withdrawn"] = "open"
    answer: str = ""


class Lesson(Frozen):
    """A short note for later prompts, with the finding that taught it."""

    id: int
    text: str
    finding: int | None = None
    task: str | None = None


class Event(Frozen):
    """One line of the journal."""

    seq: int
    at: float
    kind: str
    text: str
    task: str | None = None
    data: dict[str, Any] = Field(default_factory=dict)


class JobProgress(Frozen):
    """What one job of a live run is doing now."""

    task: str | None = None
    stage: str = "starting"
    activity: str = ""


class Progress(JobProgress):
    """What a live run is doing now. Its own task, stage and activity are those of its oldest job."""

    jobs: tuple[JobProgress, ...] = ()
    spent: Spent = Spent()


def for_agents(finding: Finding) -> Finding:
    """Of a hidden check, only its criterion and its outcome."""
    if not finding.hidden:
        return finding
    outcome = "passes" if finding.outcome == "pass" else "does not pass"
    if finding.written_by:
        outcome = "fails without the change"
    name = " ".join(filter(None, ("the hidden check", finding.criterion)))
    summary = f"{name} {outcome}; its details are not shown to any agent"
    return finding._with(summary=summary, command=None, output="", tests=(), expectations=())


def needs_of(findings: Sequence[Finding]) -> Permissions | None:
    """All the permissions that the findings ask for, if any."""
    parts = [finding.needs for finding in findings if finding.needs]
    return combined(parts) if parts else None


def lacks_only_permissions(findings: Sequence[Finding]) -> bool:
    failed = [finding for finding in findings if finding.outcome != "pass"]
    return bool(failed) and all(finding.needs for finding in failed)


def goal_in_words(goal: Goal) -> str:
    return f"Goal {goal.id}, " + {"done": "met", "dropped": "dropped"}.get(goal.status, "not met yet")


def cost_in_words(spent: Spent) -> str:
    if spent.calls and spent.unpriced == spent.calls:
        return "cost unknown"
    unknown = f" plus an unknown cost for {spent.unpriced} of {spent.calls} calls" if spent.unpriced else ""
    return f"${spent.usd:.2f}{unknown}"


@dataclass(frozen=True)
class Finish:
    stop: Stop
    reason: str
