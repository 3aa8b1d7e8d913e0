"""What the manager and the supervisor may reply: actions on the board, and the fields of a task."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PositiveInt,
    PrivateAttr,
    create_model,
    model_validator,
)

from signoff._agents.replies import ForUser, RoleReply
from signoff._core.contract import TERMS, Command, Contract, Criterion, Lane, Sentence, TaskId, Title
from signoff._core.errors import UsageError

_REMARKS = frozenset("comment comments explanation note notes rationale reason reasoning why".split())
"""Fields in which an agent only explains itself. They are ignored, and not reported as unknown."""


class Instruction(RoleReply):
    _unknown: tuple[str, ...] = PrivateAttr(default=())

    @model_validator(mode="wrap")
    @classmethod
    def _note_unknown_fields(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        instruction = validate(data)
        if isinstance(data, dict):
            unknown = data.keys() - cls.model_fields.keys() - _REMARKS
            instruction._unknown = tuple(
                sorted(key for key in unknown if data[key] not in (None, "", [], {}))
            )
        return instruction


class Reminder:
    """Rejects the first reply with parts that cannot be applied. Later replies are applied in part."""

    def __init__(self) -> None:
        self._told = False

    def tell_once(self, problems: Sequence[str]) -> None:
        if problems and not self._told:
            self._told = True
            raise UsageError(f"nothing was applied, since {'; '.join(problems[:10])}. Send all of it again")


def unknown_fields(reply: BaseModel, where: str = "") -> Iterator[str]:
    """Yield a message for each unknown field of an action or a task in the reply."""
    for name in reply._unknown if isinstance(reply, Instruction) else ():
        yield f"{where} has no field {name!r}"
    for name, value in reply:
        for number, item in enumerate(value if isinstance(value, list) else ()):
            if isinstance(item, BaseModel):
                label = f"{name}[{number}]" + (f" ({kind})" if (kind := getattr(item, "action", "")) else "")
                yield from unknown_fields(item, f"{where}.{label}".lstrip("."))


class CriterionDraft(Instruction):
    text: Sentence
    command: Command | None = None


Criteria = list[
    Annotated[CriterionDraft, BeforeValidator(lambda v: {"text": v} if isinstance(v, str) else v)]
]


def criteria_from(drafts: Criteria) -> tuple[Criterion, ...]:
    return tuple(Criterion(text=draft.text, command=draft.command) for draft in drafts)


if TYPE_CHECKING:
    _Terms = Instruction
else:
    _fields = {
        name: (field.rebuild_annotation(), field.default) for name, field in Contract.model_fields.items()
    }
    _Terms = create_model("_Terms", __base__=Instruction, **{name: _fields[name] for name in TERMS})


class ContractFields(_Terms):
    criteria: Criteria = Field(default_factory=list, max_length=20)

    def applied_to(self, contract: Contract) -> Contract:
        """The contract with the fields that the reply gave."""
        given = self.model_dump(include=set(ContractFields.model_fields), exclude_unset=True)
        return Contract.model_validate(contract.model_dump() | given)


class Draft(ContractFields):
    title: Title
    id: TaskId | None = None
    after: list[TaskId] = Field(default_factory=list)
    phase: Annotated[PositiveInt, Field(le=1000)] | None = None
    lane: Lane = "auto"


class Add(Draft):
    action: Literal["add"]


class Split(Instruction):
    action: Literal["split"]
    task: str
    into: list[Draft] = Field(min_length=1, max_length=20)


class Rebrief(Instruction):
    action: Literal["rebrief"]
    task: str
    brief: Annotated[str, Field(min_length=1, max_length=2000)]


class Strengthen(Instruction):
    action: Literal["strengthen"]
    task: str
    criteria: Criteria = Field(min_length=1, max_length=20)


class Drop(Instruction):
    action: Literal["drop"]
    task: str
    reason: Sentence
    replaced_by: list[TaskId] | None = None


class Ask(Instruction):
    action: Literal["ask"]
    question: Sentence
    task: str | None = None


class AddLesson(Instruction):
    action: Literal["lesson"]
    text: Sentence
    finding: Annotated[PositiveInt, Field(lt=2**63)]


class Amend(ContractFields):
    action: Literal["amend"]
    task: str
    reason: Sentence
    title: Title | None = None
    after: list[TaskId] | None = None
    phase: Annotated[PositiveInt, Field(le=1000)] | None = None
    lane: Lane | None = None


Action = Add | Split | Rebrief | Strengthen | Drop | Ask | AddLesson | Amend


class ManagerReply(RoleReply):
    actions: list[Annotated[Action, Field(discriminator="action")]] = Field(max_length=1000)
    for_user: ForUser = ()


class SupervisorReply(RoleReply):
    actions: list[Annotated[Amend | Split | Rebrief | Ask | AddLesson, Field(discriminator="action")]] = (
        Field(max_length=20)
    )
    diagnosis: str = ""
    for_user: ForUser = ()
