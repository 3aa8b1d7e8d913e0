"""Runs the final checks on a plan, drafted by the planner or edited by the user, and puts it on the board."""

from collections.abc import Iterator

from signoff._checks import red
from signoff._core.contract import criteria_with_commands
from signoff._core.errors import UsageError
from signoff._core.records import for_agents
from signoff._core.text import one_line, plural, summarize_list
from signoff._plan.records import Plan, decisions
from signoff._plan.store import PlanStore
from signoff._step.context import RunContext
from signoff._step.request import set_quotes
from signoff._taskfiles.entries import TaskFile
from signoff._taskfiles.importer import PLAN, Importer

_MAX_LISTED_PROBLEMS = 20


def raise_if_problems(problems: list[str]) -> None:
    """Raise a UsageError that lists the problems, if there are any."""
    if problems:
        more = (
            [f"and {len(problems) - _MAX_LISTED_PROBLEMS} more"]
            if len(problems) > _MAX_LISTED_PROBLEMS
            else []
        )
        raise UsageError("; ".join(problems[:_MAX_LISTED_PROBLEMS] + more))


def problems_at_tip(run: RunContext, plan: Plan, earlier: Plan | None = None) -> Iterator[str]:
    """Yield problems at the branch's tip: missing or clashing docs, and checks that could prove nothing.

    The checks of a contract that is unchanged from `earlier` are not run again.
    """
    base = run.store.tip()
    passed = {entry.id: entry.contract for entry in earlier.tasks} if earlier else {}
    for entry in plan.tasks:
        for path in entry.contract.docs:
            if path not in plan.docs and path not in run.store.entries(base):
                yield f"{entry.id} links {path}, which is neither a design doc nor a committed file"
        if entry.contract.keep_green or passed.get(entry.id) == entry.contract:
            continue
        run.monitor.stage(f"are the checks of {entry.id} red?")
        context = run.check_context(entry.contract, base, base)
        found = list(map(for_agents, red.gate(context)))
        yield from (f"{entry.id}, {f.criterion}: {f.summary}" for f in found if f.outcome == "error")
        if found and all(finding.outcome == "fail" for finding in found) and not red.can_gain_tests(context):
            commands = summarize_list(
                [f"`{one_line(f.command, 60)}`" if f.command else "a hidden check" for f in found], 2
            )
            yield f"{entry.id} has no check that is red today: {commands} passes before any work"
    for path in plan.docs:
        if path in run.store.entries(base) and not (earlier and path in earlier.docs):
            yield f"the design doc {path} has the name of a committed file"


def adopt(run: RunContext, plan: Plan, earlier: Plan | None = None) -> Plan:
    """Add the intent to the board as a goal, and the contracts as its tasks.

    `earlier` is the plan as it was before, if the user has edited it.
    """
    journal, goals = run.journal, run.journal.goals
    with journal.transaction():
        if (goal := plan.goal) is None:
            if not goals.add(PlanStore(journal).intent(plan)):
                raise UsageError("these words have become a goal meanwhile; `signoff goal drop` it first")
            goal = goals.all()[-1].id
        task_file = TaskFile(format=PLAN, entries=plan.tasks, docs=plan.docs)
        importer = Importer(journal, task_file, f"plan {plan.id}", "user" if earlier else "planner", goal)
        imported = importer.apply()
        for entry in plan.tasks:
            covered = {id for ids in entry.covers.values() for id in ids}
            quotes = [r.quote for r in plan.requirements if r.id in covered and r.quote]
            set_quotes(journal, importer.ids[entry.id], quotes)
        old_decisions, new_decisions = decisions(earlier) if earlier else [], decisions(plan)
        for text in (
            *(f"This no longer holds: {t}" for t in old_decisions if t not in new_decisions),
            *new_decisions,
        ):
            if text not in old_decisions:
                goals.tell(text, goal=goal, by="plan")
        if imported.added or imported.updated or old_decisions != new_decisions:
            goals.update(goal, status="open", planned=True, survey=plan.survey)
        notes = [*(() if earlier else plan.notes), *imported.notes]
        if unchecked := [entry.id for entry in plan.tasks if not criteria_with_commands(entry.contract)]:
            notes.append(
                f"no command yet, so left to the examiner and the auditor: {summarize_list(unchecked, 20)}"
            )
        statuses = journal.board.statuses(set(importer.ids.values()))
        if dropped := [id for id, status in statuses.items() if status == "dropped"]:
            notes.append(
                "dropped earlier, and so covering nothing until given a new id: "
                f"{summarize_list(dropped, 20)}"
            )
        changes = f"{plural(len(imported.added), 'task')} added, {len(imported.updated)} updated"
        journal.log("plan", f"plan {plan.id} is on the board as goal {goal}: {changes}")
        return PlanStore(journal).save(plan._with(stage="ready", goal=goal, notes=tuple(notes)))
