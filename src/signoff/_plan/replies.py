"""The reply schemas of the planner and the critic."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from signoff._agents.prompts import MAX_DOCS
from signoff._agents.replies import RoleReply
from signoff._core.contract import Command, Lane, Sentence, TaskId, Title, TreePath
from signoff._taskfiles.entries import Phase
from signoff._tasks.actions import ContractFields, Instruction

Id = Annotated[str, BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)]


class RequirementDraft(RoleReply):
    text: Sentence
    quote: Sentence
    system: str = ""


class RetractionDraft(RoleReply):
    quote: Sentence
    by: Sentence


class SystemDraft(RoleReply):
    name: Sentence
    purpose: str = ""


class IntentReading(RoleReply):
    language: Title
    requirements: list[RequirementDraft] = Field(min_length=1, max_length=500)
    retractions: list[RetractionDraft] = Field(default_factory=list, max_length=200)
    systems: list[SystemDraft] = Field(default_factory=list, max_length=50)
    assumptions: list[Sentence] = Field(default_factory=list, max_length=50)


class QuestionDraft(RoleReply):
    text: Sentence
    suggestion: Sentence
    weight: Annotated[int, Field(ge=1, le=5)] = 3
    about: Id | None = None


class Interview(RoleReply):
    questions: list[QuestionDraft] = Field(max_length=80)


class Covering(Instruction):
    text: Sentence
    covers: list[Id] = Field(default_factory=list)


class PlannedCriterion(Covering):
    command: Command | None = None


class PlannedTask(ContractFields):
    id: TaskId
    title: Title
    criteria: list[PlannedCriterion] = Field(min_length=1, max_length=30)  # type: ignore[assignment]
    after: list[TaskId] = Field(default_factory=list)
    phase: Phase = 1
    lane: Lane = "auto"


class Doc(RoleReply):
    path: TreePath
    text: Annotated[str, Field(min_length=1, max_length=MAX_DOCS)]


class PlanDraft(RoleReply):
    phases: list[Title] = Field(default_factory=list, max_length=100)
    docs: list[Doc] = Field(default_factory=list, max_length=50)
    tasks: list[PlannedTask] = Field(max_length=500)
    non_goals: list[Covering] = Field(default_factory=list, max_length=200)


class Critique(RoleReply):
    gaps: list[Sentence] = Field(max_length=50)
    missed: list[RequirementDraft] = Field(default_factory=list, max_length=100)
