"""A plan's last gate, and its way onto the board. The planner's draft and the user's edit both pass here."""

from collections.abc import Iterator

from signoff._checks import red
from signoff._core.contract import commanded
from signoff._core.errors import UsageError
from signoff._core.records import for_agents
from signoff._core.text import count, line, some
from signoff._plan.records import Plan, decisions
from signoff._plan.store import Plans
from signoff._step.context import Workshop
from signoff._step.request import set_quotes
from signoff._taskfiles.entries import Sheet
from signoff._taskfiles.importer import PLAN, Intake

_MOST_NAMED = 20


def refuse(problems: list[str]) -> None:
    if problems:
        more = [f"and {len(problems) - _MOST_NAMED} more"] if len(problems) > _MOST_NAMED else []
        raise UsageError("; ".join(problems[:_MOST_NAMED] + more))


def at_odds_with_today(shop: Workshop, plan: Plan, earlier: Plan | None = None) -> Iterator[str]:
    """Docs that are nowhere, and checks that could prove nothing. Contracts on the board have passed this."""
    base = shop.store.tip()
    passed = {card.id: card.contract for card in earlier.tasks} if earlier else {}
    for card in plan.tasks:
        for path in card.contract.docs:
            if path not in plan.docs and path not in shop.store.entries(base):
                yield f"{card.id} links {path}, which is neither a design doc nor a committed file"
        if card.contract.keep_green or passed.get(card.id) == card.contract:
            continue
        shop.pulse.stage(f"are the checks of {card.id} red?")
        case = shop.case(card.contract, base, base)
        found = list(map(for_agents, red.gate(case)))
        yield from (f"{card.id}, {f.criterion}: {f.summary}" for f in found if f.outcome == "error")
        if found and all(finding.outcome == "fail" for finding in found) and not red.can_gain_tests(case):
            commands = some([f"`{line(f.command, 60)}`" if f.command else "a hidden check" for f in found], 2)
            yield f"{card.id} has no check that is red today: {commands} passes before any work"
    for path in plan.docs:
        if path in shop.store.entries(base) and not (earlier and path in earlier.docs):
            yield f"the design doc {path} has the name of a committed file"


def adopt(shop: Workshop, plan: Plan, earlier: Plan | None = None) -> Plan:
    """Make the intent a goal and the contracts its tasks. With `earlier`, the user has edited that plan."""
    journal, goals = shop.journal, shop.journal.goals
    with journal.transaction():
        if (goal := plan.goal) is None:
            if not goals.add(Plans(journal).intent(plan)):
                raise UsageError("these words have become a goal meanwhile; `signoff goal drop` it first")
            goal = goals.all()[-1].id
        sheet = Sheet(format=PLAN, cards=plan.tasks, docs=plan.docs)
        intake = Intake(journal, sheet, f"plan {plan.id}", "user" if earlier else "planner", goal)
        taken = intake.apply()
        for card in plan.tasks:
            covered = {id for ids in card.covers.values() for id in ids}
            quotes = [r.quote for r in plan.requirements if r.id in covered and r.quote]
            set_quotes(journal, intake.ids[card.id], quotes)
        told, now = decisions(earlier) if earlier else [], decisions(plan)
        for text in (*(f"This no longer holds: {t}" for t in told if t not in now), *now):
            if text not in told:
                goals.tell(text, goal=goal, by="plan")
        if taken.added or taken.updated or told != now:
            goals.update(goal, status="open", planned=True, survey=plan.survey)
        notes = [*(() if earlier else plan.notes), *taken.notes]
        if unchecked := [card.id for card in plan.tasks if not commanded(card.contract)]:
            notes.append(f"no command yet, so left to the examiner and the auditor: {some(unchecked, 20)}")
        statuses = journal.board.statuses(set(intake.ids.values()))
        if dropped := [id for id, status in statuses.items() if status == "dropped"]:
            notes.append(
                f"dropped earlier, and so covering nothing until given a new id: {some(dropped, 20)}"
            )
        changes = f"{count(len(taken.added), 'task')} added, {len(taken.updated)} updated"
        journal.log("plan", f"plan {plan.id} is on the board as goal {goal}: {changes}")
        return Plans(journal).save(plan._with(stage="ready", goal=goal, notes=tuple(notes)))
