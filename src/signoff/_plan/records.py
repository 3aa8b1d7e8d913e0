"""The data model of a plan, and the checks on its quotes and its completeness."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from signoff._core.contract import MAX_CONTRACT, TreePath, size_of
from signoff._core.graph import find_cycle
from signoff._core.model import Frozen
from signoff._core.text import normalized, one_line
from signoff._taskfiles.entries import TaskEntry

_MIN_QUOTE_BYTES = 10
"""In UTF-8 bytes, so that fewer characters are enough in a writing system such as Chinese."""


class Requirement(Frozen):
    id: str
    text: str
    quote: str = ""
    system: str = ""


class Retraction(Frozen):
    """Words of the intent (`text`) that the user took back with later words (`by`)."""

    text: str
    by: str = ""


class System(Frozen):
    text: str
    purpose: str = ""


class Assumption(Frozen):
    id: str
    text: str
    verdict: Literal["confirmed", "refuted", "unknown"] = "unknown"
    evidence: str = ""


class Question(Frozen):
    id: str
    text: str
    about: str = ""
    """The id of the assumption that led to this question, if any."""
    suggestion: str = ""
    answer: str = ""
    assumed: str = ""
    """The suggestion, if it was used because nobody answered."""


class Gap(Frozen):
    """A case that the critic found no criterion for."""

    id: str
    text: str


class NonGoal(Frozen):
    text: str
    covers: tuple[str, ...] = ()


class Plan(Frozen):
    """Everything that planning has produced so far. `stage` is the next step of the planning loop."""

    version: Literal[1] = 1
    id: int = 0
    stage: Literal["reading", "checking", "asking", "drafting", "attacking", "mending", "ready"] = "reading"
    language: str = ""
    attached: tuple[str, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    retractions: tuple[Retraction, ...] = ()
    systems: tuple[System, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    survey: str = ""
    questions: tuple[Question, ...] = ()
    gaps: tuple[Gap, ...] = ()
    phases: dict[int, str] = Field(default_factory=dict)
    tasks: tuple[TaskEntry, ...] = ()
    non_goals: tuple[NonGoal, ...] = ()
    docs: dict[TreePath, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    goal: int | None = None
    """The id of the goal, once the plan is on the board."""


def open_questions(plan: Plan) -> list[Question]:
    return [question for question in plan.questions if not (question.answer or question.assumed)]


def decisions(plan: Plan) -> list[str]:
    """The answers and non-goals as messages. An assumed answer is marked as not coming from the user."""
    return [
        *(
            f"(asked: {q.text}) {q.answer}"
            if q.answer
            else f"(asked: {q.text}) No answer, so the plan assumes: {q.assumed}"
            for q in plan.questions
        ),
        *(f"(a non-goal of the plan) {non_goal.text}" for non_goal in plan.non_goals),
    ]


def quote_problems(plan: Plan, intent: str) -> Iterator[str]:
    """Yield a problem for each quote that is too short, is not in the intent, or was taken back."""
    text = normalized(intent)

    def quote_problem(quote: str) -> str | None:
        if normalized(quote) not in text:
            return f"its quote is not in the intent: {one_line(quote, 80)!r}"
        short = len(normalized(quote).encode()) < min(_MIN_QUOTE_BYTES, len(text.encode()))
        return (
            f"its quote {quote!r} is too short; give {_MIN_QUOTE_BYTES} characters or more" if short else None
        )

    for retraction in plan.retractions:
        if problem := quote_problem(retraction.text) or quote_problem(retraction.by):
            yield f"a retraction: {problem}"
        elif text.rfind(normalized(retraction.by)) <= text.find(normalized(retraction.text)):
            yield f"{one_line(retraction.text, 80)!r} is said to be taken back by words that come before it"
    withdrawn = [(normalized(r.text), text.rfind(normalized(r.by))) for r in plan.retractions]
    for requirement in plan.requirements:
        quote, name = normalized(requirement.quote), f"{requirement.id} ({one_line(requirement.text, 60)})"
        if problem := quote_problem(requirement.quote):
            yield f"{name}: {problem}"
        elif any(quote in words and text.rfind(quote) < by for words, by in withdrawn):
            yield f"{name} rests on words that the user took back"


def completeness_problems(plan: Plan) -> Iterator[str]:
    """Yield what makes the plan incomplete, such as uncovered requirements or bad dependencies."""
    to_cover = {r.id: r.text for r in plan.requirements} | {gap.id: gap.text for gap in plan.gaps}
    covered = {id for entry in plan.tasks for ids in entry.covers.values() for id in ids}
    covered |= {id for non_goal in plan.non_goals for id in non_goal.covers}
    for id in (id for id in to_cover if id not in covered):
        yield f"{id} ({one_line(to_cover[id], 60)}) maps to no criterion and to no non-goal"
    for id in sorted(covered - set(to_cover)):
        yield f"{id} is said to be covered, but is no requirement or gap"
    if not plan.tasks:
        yield "there is no task"
    ids = (
        [entry.id for entry in plan.tasks] + [r.id for r in plan.requirements] + [gap.id for gap in plan.gaps]
    )
    for id, times in Counter(ids).items():
        if times > 1:
            yield f"the id {id} is used {times} times"
    phases = {entry.id: entry.phase for entry in plan.tasks}
    for entry in plan.tasks:
        for other in entry.after:
            if other not in phases:
                yield f"{entry.id} comes after {other}, which is not in the plan"
            elif phases[other] > entry.phase:
                yield f"{entry.id} comes after {other}, which is in a later phase"
        if size_of(entry.contract) > MAX_CONTRACT:
            yield f"{entry.id} has more than {MAX_CONTRACT:,} characters; move detail into a design doc"
    if cycle := find_cycle({entry.id: entry.after for entry in plan.tasks}):
        yield f"dependency cycle: {' -> '.join(cycle)}"
