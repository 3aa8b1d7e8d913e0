"""The build loop: ask the journal what is next, do it, and go on until there is a reason to stop."""

import re
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from signoff._core.errors import Halt, TaskChanged, TaskOverBudget
from signoff._core.records import Finish, Task
from signoff._core.text import line
from signoff._journal import Journal
from signoff._step.baseline import require_baseline
from signoff._step.branch import (
    bring_up_to_date,
    has_unmerged_work,
    reconcile_done_tasks,
    retire_merged_checks,
)
from signoff._step.confirm import confirm
from signoff._step.context import Workshop
from signoff._step.job_pool import Crew
from signoff._step.reports import Timebox
from signoff._step.ship import settle
from signoff._step.step import verified_step
from signoff._tasks.footprint import Footprint
from signoff._tasks.goals import audit_goal, survey
from signoff._tasks.manage import manage
from signoff._tasks.prerequisites import wake_blocked_tasks
from signoff._tasks.schedule import (
    BOARD,
    Action,
    AuditGoal,
    Confirm,
    Jobs,
    Manage,
    Snapshot,
    Supervise,
    Survey,
    Wait,
    Work,
    next_action,
)
from signoff._tasks.supervise import supervise

_LOOK_AGAIN_SECONDS = 2
_REMEMBERED_SCOPES = 4096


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
    journal = shop.journal
    settle(journal, shop.repo)
    reconcile_done_tasks(shop)
    retire_merged_checks(shop)
    for id in journal.board.over_budget():
        # The budget may have been raised; if not, it is held again at no cost.
        journal.board.move(id, "todo")
    if isinstance(choose(snapshot(journal)), Finish) and has_unmerged_work(shop):
        bring_up_to_date(shop)
    with Crew(shop.pulse, shop.jobs) as crew:
        _Dispatcher(shop, crew).work_off(choose)
    reconcile_done_tasks(shop)
    if choose is next_action:
        wake_blocked_tasks(shop)
    return last if isinstance(last := choose(snapshot(journal)), Finish) else build(shop, choose)


class _Dispatcher:
    def __init__(self, shop: Workshop, crew: Crew) -> None:
        self._shop, self._crew = shop, crew
        self._decider: str | None = None
        self._at_hand: frozenset[str] = frozenset()
        """What `stop --after-task` lets finish."""
        self._prepared = False
        self._merged: list[str] = []
        self._scope = lru_cache(maxsize=_REMEMBERED_SCOPES)(
            lambda task: shop.journal.board.contract(task).scope
        )
        shop.queue.on_join = crew.wake

    def work_off(self, choose: Callable[[Snapshot], Action]) -> None:
        timebox = Timebox(self._shop)
        while not isinstance(action := choose(self._snapshot()) if self._has_room() else Wait(), Finish):
            if isinstance(action, Wait) or not self._start(action):
                self._crew.wait(_LOOK_AGAIN_SECONDS)
            timebox.report_if_due()

    def _has_room(self) -> bool:
        """A job gives up its seat while it is in the merge queue, as long as that does not grow for ever."""
        busy, seats = len(self._crew.busy), self._crew.seats
        return busy - min(len(self._shop.queue), seats) < seats

    def _snapshot(self) -> Snapshot:
        board, busy = snapshot(self._shop.journal), self._crew.busy
        if self._crew.seats == 1:
            return board
        urgent = self._at_hand if self._shop.pulse.stop_is_asked() else frozenset()
        return replace(board, jobs=Jobs(busy, self._decider in busy, self._footprint, urgent))

    def _footprint(self, task: Task) -> Footprint:
        return Footprint.of(self._scope(task), self._shop.journal.board.standing(task.id).conflicts)

    def _start(self, action: Action) -> bool:
        """False if the run is about to stop, and only waits for its jobs."""
        shop, crew = self._shop, self._crew
        task = action.task if isinstance(action, Work | Confirm | Manage | Supervise) else None
        name = task.id if task else BOARD
        if not shop.pulse.stop_is_asked():
            self._at_hand = (crew.busy | {name}) - {BOARD} or self._at_hand
        elif action != Manage() and name not in self._at_hand:
            if crew.busy:
                return False
            raise Halt("stopped", "at the user's request")
        if not self._prepared:
            _prepare(shop)
            self._prepared = True
            if crew.seats > 1:
                shop.pulse.stage("choosing what is next")
        self._merged = retire_merged_checks(shop, unless=self._merged)
        if isinstance(action, Manage | Supervise):
            self._decider = name
        elif name == self._decider:
            self._decider = None
        crew.start(name, partial(_do, shop, action, task))
        return True


def _prepare(shop: Workshop) -> None:
    try:
        bring_up_to_date(shop)
        require_baseline(shop)
    except Halt:
        shop.team.caller.await_open_calls()  # A killed run has paid for them.
        raise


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
    except TaskOverBudget as spent:
        assert task
        shop.journal.board.hold_over_budget(task.id, str(spent))
    except (
        ArithmeticError,
        AssertionError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        re.error,
    ) as error:
        # What caused it is in the journal, and would stop every later run at the same place.
        if task is None:
            raise
        reason = f"signoff itself failed on it ({type(error).__name__}: {line(str(error))})"
        shop.journal.log("note", reason, task.id, traceback=traceback.format_exc())
        shop.journal.board.move(task.id, "blocked", reason)
