"""What each role may reply. Fields that signoff does not know are ignored."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from signoff._core.contract import (
    MAX_APPS,
    Command,
    Contract,
    Criterion,
    Glob,
    Lane,
    Sentence,
    TaskId,
    Title,
    TreePath,
)
from signoff._core.text import last_json_object, line

MAX_CLAIMED_COMMANDS = 5

_CLAIMED = re.compile(
    r"^[ \t>*-]*(?:`\$ ([^`\n]+)`|\$ (.+?)(?:(?<![&|;]) +(?:\([^()\n]*\)|(?:->|→|—) .*))?$)", re.M
)
_NOT_REPEATABLE = re.compile(
    r"\b(npm|pnpm|yarn|pip3?|uv|poetry|cargo|go) (pip |mod )?(install|ci|add|sync|lock|get|tidy)\b"
    r"|/tmp/|^git |\x00"
)
"""Commands that need the network, the agent's scratch files or its own git state."""

_lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Verdict = Annotated[Literal["pass", "fail", "unsure"], _lowered]


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


def schema_of(answer: type[Answer]) -> dict[str, Any]:
    """The JSON Schema, without the keywords that only pydantic knows or that only cost tokens."""

    def trimmed(node: Any) -> Any:
        if isinstance(node, list):
            return [trimmed(item) for item in node]
        if not isinstance(node, dict):
            return node
        noise = {"discriminator"} | {key for key in ("title", "pattern") if isinstance(node.get(key), str)}
        return {key: trimmed(value) for key, value in node.items() if key not in noise}

    schema: dict[str, Any] = trimmed(answer.model_json_schema())
    return schema


class Claim(NamedTuple):
    """What an executor says. It is never read for success."""

    description: str
    commands: list[str]
    blocked: str | None
    question: str | None

    @classmethod
    def read(cls, text: str) -> "Claim":
        starts = [found.start() for found in re.finditer(r"^\{", text, re.M)]
        fields = (last_json_object(text[starts[-1] :]) if starts else None) or {}
        said = {key: line(value, 1000) for key, value in fields.items() if isinstance(value, str)}
        found = (quoted or bare.strip() for quoted, bare in _CLAIMED.findall(text))
        commands = [command for command in dict.fromkeys(found) if not _NOT_REPEATABLE.search(command)]
        question = said.get("question") if next(iter(fields), None) == "question" else None
        return cls(
            text.strip().partition("\n")[0], commands[:MAX_CLAIMED_COMMANDS], said.get("blocked"), question
        )


class Evidence(Answer):
    path: str | None = None
    line: int | None = None
    quote: str | None = None
    command: Command | None = None


class Judgement(Answer):
    id: Annotated[str, _lowered]
    verdict: Verdict
    notes: str = ""
    evidence: list[Evidence] = Field(default_factory=list, max_length=20)


class Requirement(Answer):
    text: Sentence
    verdict: Annotated[Literal["pass", "fail", "unsure", "later"], _lowered]
    evidence: list[Evidence] = Field(default_factory=list, max_length=20)


class Audit(Answer):
    verdict: Verdict
    notes: str = ""
    criteria: list[Judgement] = Field(default_factory=list, max_length=100)
    requirements: list[Requirement] = Field(default_factory=list, max_length=100)
    process: Verdict | None = None


class Survey(Answer):
    notes: Annotated[str, Field(min_length=1)]


class AcceptanceTest(Answer):
    criterion: Annotated[str, _lowered]
    path: TreePath
    content: Annotated[str, Field(min_length=1, max_length=100_000)]
    command: Command
    hidden: bool = False


class Exam(Answer):
    tests: list[AcceptanceTest] = Field(max_length=20)
    notes: str = ""


class CriterionDraft(Answer):
    text: Sentence
    command: Command | None = None


Criteria = list[
    Annotated[CriterionDraft, BeforeValidator(lambda v: {"text": v} if isinstance(v, str) else v)]
]


def criteria_from(drafts: Criteria) -> tuple[Criterion, ...]:
    return tuple(Criterion(text=draft.text, command=draft.command) for draft in drafts)


class Terms(Answer):
    problem: str = ""
    steps: list[Sentence] = Field(default_factory=list)
    interface: str = ""
    criteria: Criteria = Field(default_factory=list, max_length=20)
    process: list[Sentence] = Field(default_factory=list)
    non_goals: list[Sentence] = Field(default_factory=list)
    scope: list[Glob] = Field(default_factory=list)
    may_change: list[Glob] = Field(default_factory=list)
    docs: list[TreePath] = Field(default_factory=list)
    keep_green: bool = False
    desktop: list[Command] = Field(default_factory=list, max_length=MAX_APPS)
    desktop_only: bool = False

    def applied_to(self, contract: Contract) -> Contract:
        """The contract with the fields that the reply gave."""
        given = self.model_dump(include=set(Terms.model_fields), exclude_unset=True)
        return Contract.model_validate(contract.model_dump() | given)


class Draft(Terms):
    title: Title
    id: TaskId | None = None
    after: list[TaskId] = Field(default_factory=list)
    phase: Annotated[PositiveInt, Field(le=1000)] | None = None
    lane: Lane = "auto"


class Add(Draft):
    action: Literal["add"]


class Split(Answer):
    action: Literal["split"]
    task: str
    into: list[Draft] = Field(min_length=1, max_length=20)


class Rebrief(Answer):
    action: Literal["rebrief"]
    task: str
    brief: Annotated[str, Field(min_length=1, max_length=2000)]


class Strengthen(Answer):
    action: Literal["strengthen"]
    task: str
    criteria: Criteria = Field(min_length=1, max_length=20)


class Drop(Answer):
    action: Literal["drop"]
    task: str
    reason: Sentence


class Ask(Answer):
    action: Literal["ask"]
    question: Sentence
    task: str | None = None


class Teach(Answer):
    action: Literal["lesson"]
    text: Sentence
    finding: Annotated[PositiveInt, Field(lt=2**63)]


class Amend(Terms):
    action: Literal["amend"]
    task: str
    reason: Sentence


Action = Add | Split | Rebrief | Strengthen | Drop | Ask | Teach | Amend


class Decisions(Answer):
    actions: list[
        Annotated[Add | Split | Rebrief | Strengthen | Drop | Ask | Teach, Field(discriminator="action")]
    ] = Field(max_length=1000)


class Rulings(Answer):
    actions: list[Annotated[Amend | Split | Rebrief | Ask | Teach, Field(discriminator="action")]] = Field(
        max_length=20
    )
    diagnosis: str = ""
