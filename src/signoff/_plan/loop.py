"""The planning loop: read, check, ask, draft, attack, mend. Each stage is saved, so it resumes anywhere."""

from collections.abc import Callable
from typing import TypeVar

from signoff._agents.replies import Answer
from signoff._agents.role_client import NoUsableReply
from signoff._core.config import Role
from signoff._core.contract import Contract, Criterion, settled
from signoff._core.records import Finish
from signoff._core.text import count, line
from signoff._plan.adopt import adopt, at_odds_with_today, refuse
from signoff._plan.assumptions import check_assumptions
from signoff._plan.markdown import plan_markdown
from signoff._plan.records import (
    Assumption,
    Gap,
    NonGoal,
    Plan,
    Question,
    Requirement,
    Retraction,
    System,
    holes,
    misquotes,
    open_questions,
)
from signoff._plan.replies import Blueprint, Critique, Interview, PlannedTask, Reading, Wish
from signoff._plan.store import Plans
from signoff._step.baseline import require_baseline
from signoff._step.branch import bring_up_to_date
from signoff._step.context import Workshop
from signoff._taskfiles.entries import Card
from signoff._tasks.actions import Reminder, Terms, unknown_fields

Reply = TypeVar("Reply", bound=Answer)


def plan_loop(shop: Workshop) -> Finish:
    journal = shop.journal
    plan = Plans(journal).latest()
    assert plan
    if not journal.calls.unfinished():
        bring_up_to_date(shop)
        require_baseline(shop)
    while plan.stage != "ready":
        if waiting := open_questions(plan):
            return Finish("waiting", f"the plan has {count(len(waiting), 'open question')}")
        if plan.stage != "mending" or any(holes(plan)):
            journal.log("plan", f"planning: {plan.stage}")
        try:
            plan = Plans(journal).save(_STAGES[plan.stage](shop, plan))
        except NoUsableReply as error:
            return Finish("error", f"the plan is refused: {error}")
    return Finish("done", "the plan is on the board")


def _ask(
    shop: Workshop,
    plan: Plan,
    template: str,
    answer: type[Reply],
    accept: Callable[[Reply], Plan],
    *,
    role: Role = "planner",
    commit: str | None = None,
) -> Plan:
    variables = {
        "intent": Plans(shop.journal).all_said(plan),
        "plan": plan,
        "attached": plan.attached,
        "so_far": plan_markdown(plan).partition("-->")[2].strip(),
        "suite": shop.settings(shop.store.tip()).suite,
    }
    return shop.team.ask(
        role,
        template,
        f"plan:{plan.id}:{plan.stage}:{commit}",
        variables=variables,
        answer=answer,
        accept=lambda reply, _: accept(reply),
        commit=commit,
    )


def _with_wishes(shop: Workshop, plan: Plan, wishes: list[Wish]) -> Plan:
    numbered = enumerate(wishes, len(plan.requirements) + 1)
    added = (Requirement(id=f"R{number}", **wish.model_dump()) for number, wish in numbered)
    plan = plan._with(requirements=(*plan.requirements, *added))
    refuse(list(misquotes(plan, Plans(shop.journal).all_said(plan))))
    return plan


def _read(shop: Workshop, plan: Plan) -> Plan:
    def accept(reading: Reading) -> Plan:
        read = plan._with(
            stage="checking",
            language=reading.language,
            retractions=tuple(Retraction(text=r.quote, by=r.by) for r in reading.retractions),
            systems=tuple(System(text=part.name, purpose=part.purpose) for part in reading.systems),
            assumptions=tuple(Assumption(id=f"A{n}", text=t) for n, t in enumerate(reading.assumptions, 1)),
        )
        return _with_wishes(shop, read, reading.requirements)

    return _ask(shop, plan, "plan_reading", Reading, accept)


def _check(shop: Workshop, plan: Plan) -> Plan:
    return check_assumptions(shop, plan, Plans(shop.journal).all_said(plan))._with(stage="asking")


def _interview(shop: Workshop, plan: Plan) -> Plan:
    verdicts = {assumption.id: assumption.verdict for assumption in plan.assumptions}

    def accept(interview: Interview) -> Plan:
        asked = {query.about for query in interview.questions}
        unasked = (a for a in plan.assumptions if a.verdict != "confirmed" and a.id not in asked)
        refuse([f"{a.id} ({line(a.text, 60)}) is {a.verdict}, and has no question" for a in unasked])
        ranked = sorted(
            interview.questions, key=lambda q: (verdicts.get(q.about or "") != "refuted", -q.weight)
        )
        questions = (
            Question(id=f"Q{n}", text=q.text, suggestion=q.suggestion, about=q.about or "")
            for n, q in enumerate(ranked, 1)
        )
        return plan._with(stage="drafting", questions=tuple(questions))

    return _ask(shop, plan, "plan_asking", Interview, accept)


def _card(task: PlannedTask) -> Card:
    terms = task.model_dump(include=set(Terms.model_fields) - {"criteria"})
    criteria = tuple(Criterion(text=c.text, command=c.command) for c in task.criteria)
    return Card(
        contract=settled(Contract(title=task.title, criteria=criteria, **terms)),
        covers={f"c{n}": tuple(c.covers) for n, c in enumerate(task.criteria, 1) if c.covers},
        **task.model_dump(include={"id", "after", "phase", "lane"}),
    )


def _draft(shop: Workshop, plan: Plan) -> Plan:
    reminder, heard = Reminder(), shop.journal.goals.last_unread() or 0

    def accept(blueprint: Blueprint) -> Plan:
        reminder.tell_once(unknown := list(unknown_fields(blueprint)))
        drafted = plan._with(
            stage="attacking",
            notes=(*plan.notes, *(f"left out of the planner's draft: {problem}" for problem in unknown[:10])),
            phases=dict(enumerate(blueprint.phases, 1)),
            docs={doc.path: doc.text for doc in blueprint.docs},
            tasks=tuple(map(_card, blueprint.tasks)),
            non_goals=tuple(NonGoal(text=n.text, covers=tuple(n.covers)) for n in blueprint.non_goals),
        )
        refuse(list(holes(drafted)))
        refuse(list(at_odds_with_today(shop, drafted)))
        return drafted

    drafted = _ask(shop, plan, "plan_drafting", Blueprint, accept, commit=shop.store.tip())
    shop.journal.remember(f"heard by plan {plan.id}", str(heard))
    return drafted


def _attack(shop: Workshop, plan: Plan) -> Plan:
    def accept(critique: Critique) -> Plan:
        gaps = tuple(Gap(id=f"G{number}", text=text) for number, text in enumerate(critique.gaps, 1))
        return _with_wishes(shop, plan._with(stage="mending", gaps=gaps), critique.missed)

    try:
        return _ask(shop, plan, "plan_attacking", Critique, accept, role="critic")
    except NoUsableReply as error:
        return plan._with(stage="mending", notes=(*plan.notes, f"nobody has attacked this plan: {error}"))


def _mend(shop: Workshop, plan: Plan) -> Plan:
    """Draft again until the critic's gaps are closed, and the planner has heard every message."""
    journal = shop.journal

    def heard() -> int:
        return int(journal.recall(f"heard by plan {plan.id}") or 0)

    while any(holes(plan)) or (journal.goals.last_unread() or 0) > heard():
        plan = _draft(shop, plan)
    with journal.transaction():
        is_alone = not (journal.goals.open() or journal.board.open())
        plan = adopt(shop, plan)
        if is_alone:  # Or else the manager has to hear the messages for the sake of the other work.
            journal.goals.mark_read(heard())
        return plan


_STAGES: dict[str, Callable[[Workshop, Plan], Plan]] = {
    "reading": _read,
    "checking": _check,
    "asking": _interview,
    "drafting": _draft,
    "attacking": _attack,
    "mending": _mend,
}
