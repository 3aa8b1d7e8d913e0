"""The planning loop.

Its steps: read the intent, check its assumptions, ask questions, draft the tasks, have the critic look for
gaps, and revise. The plan is saved after each step, so the loop can resume at any of them.
"""

from collections.abc import Callable
from typing import TypeVar

from signoff._agents.replies import RoleReply
from signoff._agents.role_client import NoUsableReply
from signoff._core.contract import Contract, Criterion, with_numbered_criteria
from signoff._core.records import Finish
from signoff._core.roles import Role
from signoff._core.text import one_line, plural
from signoff._plan.adopt import adopt, problems_at_tip, raise_if_problems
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
    completeness_problems,
    open_questions,
    quote_problems,
)
from signoff._plan.replies import Critique, IntentReading, Interview, PlanDraft, PlannedTask, RequirementDraft
from signoff._plan.store import PlanStore
from signoff._step.baseline import require_baseline
from signoff._step.branch import bring_up_to_date
from signoff._step.context import RunContext
from signoff._taskfiles.entries import TaskEntry
from signoff._tasks.actions import ContractFields, Reminder, unknown_fields

Reply = TypeVar("Reply", bound=RoleReply)


def plan_loop(run: RunContext) -> Finish:
    journal = run.journal
    plan = PlanStore(journal).latest()
    assert plan
    if not journal.calls.unfinished():
        bring_up_to_date(run)
        require_baseline(run)
    while plan.stage != "ready":
        if waiting := open_questions(plan):
            return Finish("waiting", f"the plan has {plural(len(waiting), 'open question')}")
        if plan.stage != "mending" or any(completeness_problems(plan)):
            journal.log("plan", f"planning: {plan.stage}")
        try:
            plan = PlanStore(journal).save(_STAGES[plan.stage](run, plan))
        except NoUsableReply as error:
            return Finish("error", f"the plan is refused: {error}")
    return Finish("done", "the plan is on the board")


def _ask(
    run: RunContext,
    plan: Plan,
    template: str,
    answer: type[Reply],
    accept: Callable[[Reply], Plan],
    *,
    role: Role = "planner",
    commit: str | None = None,
) -> Plan:
    """Call a role for the plan's current step. `accept` checks the reply and returns the updated plan."""
    variables = {
        "intent": PlanStore(run.journal).intent_with_messages(plan),
        "plan": plan,
        "attached": plan.attached,
        "so_far": plan_markdown(plan).partition("-->")[2].strip(),
        "suite": run.settings(run.store.tip()).suite,
    }
    return run.roles.ask(
        role,
        template,
        f"plan:{plan.id}:{plan.stage}:{commit}",
        variables=variables,
        answer=answer,
        accept=lambda reply, _: accept(reply),
        commit=commit,
    )


def _with_requirements(run: RunContext, plan: Plan, requirements: list[RequirementDraft]) -> Plan:
    """Number the requirements and add them to the plan. Raises UsageError if a quote is wrong."""
    numbered = enumerate(requirements, len(plan.requirements) + 1)
    added = (Requirement(id=f"R{number}", **requirement.model_dump()) for number, requirement in numbered)
    plan = plan._with(requirements=(*plan.requirements, *added))
    raise_if_problems(list(quote_problems(plan, PlanStore(run.journal).intent_with_messages(plan))))
    return plan


def _read(run: RunContext, plan: Plan) -> Plan:
    def accept(reading: IntentReading) -> Plan:
        read = plan._with(
            stage="checking",
            language=reading.language,
            retractions=tuple(Retraction(text=r.quote, by=r.by) for r in reading.retractions),
            systems=tuple(System(text=part.name, purpose=part.purpose) for part in reading.systems),
            assumptions=tuple(Assumption(id=f"A{n}", text=t) for n, t in enumerate(reading.assumptions, 1)),
        )
        return _with_requirements(run, read, reading.requirements)

    return _ask(run, plan, "plan_reading", IntentReading, accept)


def _check(run: RunContext, plan: Plan) -> Plan:
    return check_assumptions(run, plan, PlanStore(run.journal).intent_with_messages(plan))._with(
        stage="asking"
    )


def _interview(run: RunContext, plan: Plan) -> Plan:
    verdicts = {assumption.id: assumption.verdict for assumption in plan.assumptions}

    def accept(interview: Interview) -> Plan:
        asked = {query.about for query in interview.questions}
        unasked = (a for a in plan.assumptions if a.verdict != "confirmed" and a.id not in asked)
        raise_if_problems(
            [f"{a.id} ({one_line(a.text, 60)}) is {a.verdict}, and has no question" for a in unasked]
        )
        ranked = sorted(
            interview.questions, key=lambda q: (verdicts.get(q.about or "") != "refuted", -q.weight)
        )
        questions = (
            Question(id=f"Q{n}", text=q.text, suggestion=q.suggestion, about=q.about or "")
            for n, q in enumerate(ranked, 1)
        )
        return plan._with(stage="drafting", questions=tuple(questions))

    return _ask(run, plan, "plan_asking", Interview, accept)


def _entry(task: PlannedTask) -> TaskEntry:
    terms = task.model_dump(include=set(ContractFields.model_fields) - {"criteria"})
    criteria = tuple(Criterion(text=c.text, command=c.command) for c in task.criteria)
    return TaskEntry(
        contract=with_numbered_criteria(Contract(title=task.title, criteria=criteria, **terms)),
        covers={f"c{n}": tuple(c.covers) for n, c in enumerate(task.criteria, 1) if c.covers},
        **task.model_dump(include={"id", "after", "phase", "lane"}),
    )


def _draft(run: RunContext, plan: Plan) -> Plan:
    reminder, last_message = Reminder(), run.journal.goals.last_unread() or 0

    def accept(draft: PlanDraft) -> Plan:
        reminder.tell_once(unknown := list(unknown_fields(draft)))
        drafted = plan._with(
            stage="attacking",
            notes=(*plan.notes, *(f"left out of the planner's draft: {problem}" for problem in unknown[:10])),
            phases=dict(enumerate(draft.phases, 1)),
            docs={doc.path: doc.text for doc in draft.docs},
            tasks=tuple(map(_entry, draft.tasks)),
            non_goals=tuple(NonGoal(text=n.text, covers=tuple(n.covers)) for n in draft.non_goals),
        )
        raise_if_problems(list(completeness_problems(drafted)))
        raise_if_problems(list(problems_at_tip(run, drafted)))
        return drafted

    drafted = _ask(run, plan, "plan_drafting", PlanDraft, accept, commit=run.store.tip())
    run.journal.set_meta(f"heard by plan {plan.id}", str(last_message))
    return drafted


def _critique(run: RunContext, plan: Plan) -> Plan:
    def accept(critique: Critique) -> Plan:
        gaps = tuple(Gap(id=f"G{number}", text=text) for number, text in enumerate(critique.gaps, 1))
        return _with_requirements(run, plan._with(stage="mending", gaps=gaps), critique.missed)

    try:
        return _ask(run, plan, "plan_attacking", Critique, accept, role="critic")
    except NoUsableReply as error:
        return plan._with(stage="mending", notes=(*plan.notes, f"no critic has reviewed this plan: {error}"))


def _revise_and_adopt(run: RunContext, plan: Plan) -> Plan:
    """Redraft until no gap is left and the planner has seen every message. Then put the plan on the board."""
    journal = run.journal

    def last_seen_message() -> int:
        return int(journal.get_meta(f"heard by plan {plan.id}") or 0)

    while any(completeness_problems(plan)) or (journal.goals.last_unread() or 0) > last_seen_message():
        plan = _draft(run, plan)
    with journal.transaction():
        no_other_work = not (journal.goals.open() or journal.board.open())
        plan = adopt(run, plan)
        if no_other_work:  # Otherwise the messages stay unread: the manager needs them for that work.
            journal.goals.mark_read(last_seen_message())
        return plan


_STAGES: dict[str, Callable[[RunContext, Plan], Plan]] = {
    "reading": _read,
    "checking": _check,
    "asking": _interview,
    "drafting": _draft,
    "attacking": _critique,
    "mending": _revise_and_adopt,
}
