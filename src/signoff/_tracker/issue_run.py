"""One run on an issue's board, in a thread of its own."""

import threading
from collections.abc import Callable
from dataclasses import replace

from signoff._agents.assignments import AgentAssignments
from signoff._core.errors import Halt, SignoffError
from signoff._core.records import Finish
from signoff._host.repo import Repo
from signoff._journal.monitor import RunMonitor
from signoff._step import replay
from signoff._step.branch import CannotMerge, bring_up_to_date
from signoff._step.context import RunContext
from signoff._step.options import StepOptions
from signoff._step.run import run_loop
from signoff._step.ship import reconcile
from signoff._step.user_history import commits_only_in
from signoff._tasks.loop import task_loop
from signoff._tracker.board import SHARED_TIP, IssueBoard
from signoff._tracker.budget import Budget
from signoff._tracker.conflicts import resolve
from signoff._tracker.records import Watched
from signoff._tracker.text import inert_in_commit


class IssueRun:
    def __init__(
        self,
        repo: Repo,
        issue: Watched,
        assignments: AgentAssignments,
        budget: Budget,
        remote_tip: str | None,
        on_end: Callable[[], None],
    ) -> None:
        self._repo, self._issue, self._assignments, self._budget = repo, issue, assignments, budget
        self._remote_tip, self._on_end = remote_tip, on_end
        self._monitor: RunMonitor | None = None
        self._halt: Halt | None = None
        self.finish: Finish | None = None
        """Set once the run has ended."""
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
            with IssueBoard(self._repo, self._issue.branch) as board:

                def used_up(for_a_round: bool) -> str | None:
                    self._budget.report(number, board.journal.runs.spent_in_all())
                    return self._budget.used_up(number, for_a_round=for_a_round)

                finish = run_loop(board.project, self._assignments, self._loop, shared_budget=used_up)
        except (SignoffError, OSError) as error:
            finish = Finish("error", str(error))
        finally:
            self.finish = finish
            self._on_end()

    def _loop(self, run: RunContext) -> Finish:
        self._monitor = run.monitor
        if self._halt:
            raise self._halt
        run = replace(run, options=StepOptions(commit_text=inert_in_commit))
        reconcile(run.journal, run.repo)
        _take_pushed_commits(run, self._remote_tip)
        try:
            bring_up_to_date(run)
        except CannotMerge as problem:
            resolve(run, problem)
        return task_loop(run)


def _take_pushed_commits(run: RunContext, theirs: str | None) -> None:
    """Move the branch to what a person has pushed. Work that is not pushed yet is proved again on top."""
    repo, tip, known = run.repo, run.repo.tip(), run.journal.get_meta(SHARED_TIP)
    if theirs is None or theirs == known:
        return
    is_own_push = tip and repo.git.contains(tip, theirs) and (not known or repo.git.contains(theirs, known))
    if not is_own_push:
        if tip:
            replay.plan(run, commits_only_in(repo, tip, [theirs, repo.head_ref, known or theirs]), theirs)
        if not repo.move_branch(theirs, expected=tip):
            raise Halt("error", f"{repo.branch} moved while it was being brought up to date")
        run.journal.log("branch", f"{repo.branch} moves to {theirs[:10]}, which someone has pushed")
    run.journal.set_meta(SHARED_TIP, theirs)
