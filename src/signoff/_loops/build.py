"""The build loop: ask the journal what is next, do it, and go on until there is a reason to stop."""

from collections.abc import Callable

from signoff._core.errors import Halt, TaskChanged, TaskOverBudget
from signoff._core.records import Task
from signoff._core.schedule import (
    Action,
    AuditGoal,
    Confirm,
    Finish,
    Manage,
    Snapshot,
    Supervise,
    Survey,
    Work,
    next_action,
)
from signoff._journal import Journal
from signoff._loops.baseline import require_baseline
from signoff._loops.branch import bring_up_to_date, has_unmerged_work, reconcile_done_tasks
from signoff._loops.goals import audit_goal, survey
from signoff._loops.manage import manage
from signoff._loops.reports import Timebox
from signoff._loops.supervise import supervise
from signoff._step.confirm import confirm
from signoff._step.ship import settle
from signoff._step.step import verified_step
from signoff._step.workshop import Workshop


def snapshot(journal: Journal) -> Snapshot:
    board = journal.board
    with journal.transaction():
        journal.leases.sweep()
        tasks, leases = board.open(), journal.leases.live()
        return Snapshot(
            tasks=tasks,
            statuses=board.statuses({other for task in tasks for other in task.after}),
            goals=journal.goals.open(),
            last_phase=journal.goals.last_phases(),
            advice=board.advice(),
            over_budget=board.over_budget(),
            requests=journal.inbox.open(),
            unread=journal.goals.last_unread() is not None,
            lent=frozenset(lease.task for lease in leases if lease.state == "held"),
            submitted=frozenset(lease.task for lease in leases if lease.state == "submitted"),
        )


def build(shop: Workshop, choose: Callable[[Snapshot], Action] = next_action) -> Finish:
    journal, timebox, ready = shop.journal, Timebox(shop), False
    at_hand: str | None = None
    settle(journal, shop.repo)
    reconcile_done_tasks(shop)
    for id in journal.board.over_budget():
        journal.board.move(
            id, "todo"
        )  # The budget may have been raised; if not, it is held again at no cost.
    if isinstance(choose(snapshot(journal)), Finish) and has_unmerged_work(shop):
        bring_up_to_date(shop)
    while not isinstance(action := choose(snapshot(journal)), Finish):
        task = action.task if isinstance(action, Work | Confirm | Manage | Supervise) else None
        moves_on = action != Manage() and (task is None or task.id != at_hand)
        at_hand = task.id if task else at_hand
        if moves_on and shop.pulse.run and journal.runs.stop_request(shop.pulse.run):
            raise Halt("stopped", "at the user's request")
        # A call that a killed run left in flight comes first: the branch must not move under it.
        if not ready and not journal.calls.unfinished():
            bring_up_to_date(shop)
            shop.store.ignore_litter(shop.store.tip())
            require_baseline(shop)
            ready = True
        _do(shop, action, task)
        timebox.report_if_due()
    reconcile_done_tasks(shop)
    return last if isinstance(last := choose(snapshot(journal)), Finish) else build(shop, choose)


def _do(shop: Workshop, action: Action, task: Task | None) -> None:
    shop.pulse.task(task.id if task else None)
    try:
        match action:
            case Survey(goal):
                survey(shop, goal)
            case Manage():
                manage(shop, action)
            case Supervise(stalled):
                supervise(shop, stalled)
            case Work(ready):
                verified_step(shop, ready)
            case Confirm(imported):
                confirm(shop, imported)
            case AuditGoal():
                audit_goal(shop, action)
    except TaskChanged:
        pass
    except TaskOverBudget as reason:
        assert task
        shop.journal.board.hold_over_budget(task.id, str(reason))
