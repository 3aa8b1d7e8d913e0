"""One run on an issue's board, in a thread of its own."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from signoff._agents.assignments import AgentAssignments
from signoff._checks import checks_named, prove
from signoff._core.errors import Halt, SignoffError
from signoff._core.records import Finish
from signoff._journal.monitor import RunMonitor
from signoff._step import replay
from signoff._step.branch import CannotMerge, bring_up_to_date, users_contract
from signoff._step.context import RunContext
from signoff._step.failures import cause
from signoff._step.options import StepOptions
from signoff._step.run import run_loop
from signoff._step.ship import reconcile
from signoff._step.user_history import commits_only_in
from signoff._tasks.loop import task_loop
from signoff._tracker.board import SHARED_TIP, IssueBoard
from signoff._tracker.budget import Budget
from signoff._tracker.conflicts import resolve
from signoff._tracker.records import Watched
from signoff._tracker.session import Session
from signoff._tracker.text import inert_in_commit

_LAST_PROVED = "last proved"
"""Meta key: signoff's newest commit at the time when a person last pushed."""


class IssueRun:
    def __init__(
        self,
        session: Session,
        issue: Watched,
        assignments: AgentAssignments,
        budget: Budget,
        on_end: Callable[[], None],
    ) -> None:
        self._session, self._issue, self._assignments, self._budget = session, issue, assignments, budget
        self._remote_tip, self._on_end = session.remote.tips.get(issue.branch), on_end
        self._monitor: RunMonitor | None = None
        self._halt: Halt | None = None
        self.finish: Finish | None = None
        """Set once the run has ended."""
        self.last_event = 0
        """The number of the journal's last event at that time."""
        self.thread = threading.Thread(target=self._run, name=issue.branch)

    def stop(self, reason: str) -> None:
        self._halt = Halt("stopped", reason)
        if self._monitor:
            self._monitor.interrupt(self._halt)

    def _run(self) -> None:
        finish, number = (
            Finish("error", "signoff itself failed; its terminal has the cause"),
            self._issue.number,
        )
        try:
            with IssueBoard(self._session.repo, self._issue.branch) as board:

                def used_up(for_a_round: bool) -> str | None:
                    self._budget.report(number, board.journal.runs.spent_in_all())
                    return self._budget.used_up(number, for_a_round=for_a_round)

                loop = partial(self._loop, board)
                finish = run_loop(board.project, self._assignments, loop, shared_budget=used_up)
                self.last_event = board.journal.last_seq()
        except (SignoffError, OSError) as error:
            finish = Finish("error", str(error))
        finally:
            self.finish = finish
            self._on_end()

    def _loop(self, board: IssueBoard, run: RunContext) -> Finish:
        self._monitor = run.monitor
        if self._halt:
            raise self._halt
        options = StepOptions(
            commit_text=lambda text: inert_in_commit(self._session.masked(text)),
            may_decline=board.is_for_review,
        )
        run = replace(run, options=options)
        reconcile(run.journal, run.repo)
        _take_pushed_commits(run, self._remote_tip)
        try:
            bring_up_to_date(run)
        except CannotMerge as problem:
            resolve(run, problem)
        finish = task_loop(run)
        if finish.stop == "done":
            _require_checks_kept(run)
        return finish


def _require_checks_kept(run: RunContext) -> None:
    """What a person has pushed on top must still pass the checks of the done tasks."""
    tip, proved = run.store.tip(), run.journal.get_meta(_LAST_PROVED)
    if proved and run.repo.git.resolve(proved) and not run.journal.attempts.receipt_of(tip):
        context = run.check_context(users_contract(run.store, proved, tip), proved, tip)
        if not prove(replace(context, stated=context.contract), checks_named("earlier")):
            raise Halt("stuck", f"with what was pushed in {tip[:10]}, {cause(context.findings)}")


def _take_pushed_commits(run: RunContext, theirs: str | None) -> None:
    """Move the branch to what a person has pushed. Work that is not pushed yet is proved again on top."""
    repo, tip, known = run.repo, run.repo.tip(), run.journal.get_meta(SHARED_TIP)
    if theirs is None or theirs == known:
        return
    is_own_push = tip and repo.git.contains(tip, theirs) and (not known or repo.git.contains(theirs, known))
    if not is_own_push:
        if known and run.journal.attempts.receipt_of(known):
            run.journal.set_meta(_LAST_PROVED, known)
        if tip:
            replay.plan(run, commits_only_in(repo, tip, [theirs, repo.head_ref, known or theirs]), theirs)
        if not repo.move_branch(theirs, expected=tip):
            raise Halt("error", f"{repo.branch} moved while it was being brought up to date")
        run.journal.log("branch", f"{repo.branch} moves to {theirs[:10]}, which someone has pushed")
    run.journal.set_meta(SHARED_TIP, theirs)
