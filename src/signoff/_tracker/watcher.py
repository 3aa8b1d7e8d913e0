"""The loop of `watch`: read the tracker, start and stop runs, and write the state back."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from signoff._agents.assignments import AgentAssignments
from signoff._core.errors import Halt, SignoffError
from signoff._core.faults import Fault
from signoff._core.records import Event, Finish
from signoff._core.retry import MAX_RETRIES, RetryPolicy
from signoff._host.git import GitError
from signoff._host.sandbox import sandbox_problem
from signoff._step.reports import Notifier
from signoff._step.run_state import ISSUE
from signoff._tracker.apis.interface import TokenRefused, TrackerError
from signoff._tracker.board import IssueBoard
from signoff._tracker.budget import Budget
from signoff._tracker.clock import STOPPED, Clock
from signoff._tracker.issue_run import IssueRun
from signoff._tracker.publish import Publisher
from signoff._tracker.reading import GONE, NOT_LISTED, Reader
from signoff._tracker.records import Records, Watched
from signoff._tracker.session import Session
from signoff._tracker.summary import State, summary_line

_AFTER_A_FAILED_RUN = RetryPolicy(first_pause=300, retries=10**9)
_TRANSIENT = Fault(kind="transient", message="")
_REFUSED_BY_THE_SERVER = re.compile(r"\[remote rejected\]|returned error: 403")
"""What git prints for a rule of the server, or for a right that the token lacks."""
_NO_SANDBOX = "its author has no write access, and this machine has no sandbox for the agents"

Outcome = tuple[Watched, State]


@dataclass
class _LastRun:
    inputs: object
    """What it started from. Anything new is a reason to run again at once."""
    finish: Finish | None = None
    failures: int = 0
    retry_at: float = 0
    last_event: int = 0
    """An event after this one is something that a person did. It is 0 if the run broke off."""


class _Error(NamedTuple):
    failures: int
    retry_at: float
    news: object
    is_worth_waiting_for: bool


class Agents(NamedTuple):
    usual: AgentAssignments
    for_strangers: AgentAssignments
    """For an issue whose author has no write access."""


class Watcher:
    def __init__(
        self,
        session: Session,
        records: Records,
        agents: Agents,
        clock: Clock,
        *,
        jobs: int,
        once: bool,
    ) -> None:
        self._session, self._records, self._agents, self._clock = session, records, agents, clock
        self._jobs, self._once = jobs, once
        self._reader, self._budget = Reader(session, records), Budget(session.config.limits, records)
        self._runs: dict[int, IssueRun] = {}
        self._last: dict[int, _LastRun] = {}
        self._states: dict[int, State] = {}
        self._lines: dict[int, str] = {}
        self._settled: dict[int, object] = {}
        """For each issue that needs nothing, all that this depends on."""
        self._errors: dict[int, _Error] = {}
        self._without_work: set[int] = set()
        """The issues that are known to need nothing of the shared budget."""

    def run(self) -> list[Outcome]:
        try:
            self._poll_until_done()
        except BaseException as error:
            self._wind_down(lets_finish=isinstance(error, TokenRefused | Halt))
            raise
        issues = (self._records.all[number] for number in sorted(self._states))
        return [(issue, self._states[issue.number]) for issue in issues if not issue.has_ended]

    def _poll_until_done(self) -> None:
        failures = 0
        while True:
            self._clock.run_ended.clear()
            self._collect_runs()
            if error := self._read_lists():
                failures += 1
                if self._once and not self._runs and (failures > MAX_RETRIES or not _may_pass(error)):
                    raise error
                moment = self._retry_at(failures)
            else:
                failures = 0
                self._visit_all()
                retries = [one.retry_at for one in self._errors.values() if one.is_worth_waiting_for]
                if self._once and not (self._runs or retries):
                    return
                moment = min([time.time() + self._session.settings.poll_seconds, *retries])
            self._clock.sleep(moment, self._session.masked(str(error or "")), self._clock.run_ended)

    def _retry_at(self, failures: int) -> float:
        policy = RetryPolicy(self._session.config.limits.retry_seconds, retries=failures)
        return policy.retry_at(_TRANSIENT, failures) or 0

    def _read_lists(self) -> SignoffError | None:
        try:
            self._reader.read_lists()
            self._session.remote.fetch()
        except TokenRefused:
            raise
        except (TrackerError, GitError) as error:
            return error
        return None

    def _visit_all(self) -> None:
        """An issue's error holds up only that issue."""
        for number in sorted(self._records.all):
            self._clock.check()
            try:
                self._visit(number)
            except TokenRefused:
                raise
            except SignoffError as error:
                count = self._errors[number].failures + 1 if number in self._errors else 1
                self._report_error(self._records.all[number], error)
                may_pass = _may_pass(error) and count <= MAX_RETRIES
                self._errors[number] = _Error(count, self._retry_at(count), self._news(number), may_pass)
        unfinished = self._records.all.keys() - self._without_work
        if not self._runs and all(map(self._budget.own_limit, unfinished)):
            self._budget.renew()

    def _visit(self, number: int) -> None:
        records = self._records
        if records.all[number].has_ended and not records.all[number].is_put_away:
            self._advance_unless_failing(number)
            if not records.all[number].is_put_away:
                return  # Reading a new labelling would replace the record.
        self._reader.read(number)
        self._reader.read_ci(records.all[number])
        self._advance_unless_failing(number)

    def _news(self, number: int) -> object:
        """If this changes, an issue that has had an error is tried again at once."""
        issue = self._records.all[number]
        tip = self._session.remote.tips.get(issue.branch)
        return issue.paused, issue.has_ended, issue.labelling, issue.pull_read, tip

    def _advance_unless_failing(self, number: int) -> None:
        error = self._errors.get(number)
        if not error or time.time() >= error.retry_at or error.news != self._news(number):
            self._advance(self._records.all[number])
            self._errors.pop(number, None)

    def _collect_runs(self) -> None:
        for number, run in list(self._runs.items()):
            if run.finish:
                self._runs.pop(number).thread.join()
                last = self._last[number]
                last.finish, last.failures = run.finish, 0 if run.finish.stop == "done" else last.failures + 1
                last.last_event = run.last_event
                again = _AFTER_A_FAILED_RUN.retry_at(_TRANSIENT, max(last.failures, 1))
                last.retry_at = float("inf") if self._once else again or 0

    def _advance(self, issue: Watched) -> None:
        if not issue.branch or (issue.has_ended and issue.is_put_away):
            self._without_work.add(issue.number)
            return None if issue.branch else self._show(issue, State("paused", issue.paused), None)
        tips = self._session.remote.tips
        with IssueBoard(self._session.repo, issue.branch) as board:
            facts = (
                board.journal.last_seq(),
                tips.get(issue.branch),
                tips[self._session.remote.default_branch],
            )
            if self._settled.get(issue.number) == (issue, facts):
                return None
            board.project.set_archived(False)
            self._budget.report(issue.number, spent := board.journal.runs.spent_in_all())
            issue = self._records.save(issue._with(spent=spent, is_put_away=False))
            state = self._decide(issue, board)
            self._without_work.discard(issue.number)
            if state.name in ("paused", "ended") or not (issue.number in self._runs or board.needs_agents()):
                self._without_work.add(issue.number)
            publisher = Publisher(self._session, self._records, issue.number, board, state)
            if state.name not in ("queued", "working", "paused", "ended", "stopped"):
                publisher.publish_work()
            elif state.name in ("queued", "working"):
                publisher.publish_pending()
            if issue.paused != GONE:
                publisher.publish_comment()
            issue = self._records.all[issue.number]
            self._show(issue, state, board)
            if issue.number not in self._runs and state.name in ("paused", "ended"):
                self._put_away(issue, board)
            if state.name in ("done", "waiting", "paused") and issue.number not in self._runs:
                self._settled[issue.number] = (issue, facts)
        return None

    def _put_away(self, issue: Watched, board: IssueBoard) -> None:
        board.free_clones()
        board.project.set_archived(issue.has_ended or (issue.paused in NOT_LISTED and not issue.pull))
        if issue.has_ended:
            self._records.save(issue._with(is_put_away=True))

    def _decide(self, issue: Watched, board: IssueBoard) -> State:
        """Start or stop the issue's run, as needed."""
        number, remote = issue.number, self._session.remote
        if issue.pull and issue.has_ended:
            return self._halt(issue, board, State("ended", f"the pull request was {issue.pull.state}"))
        if issue.paused:
            return self._halt(issue, board, State("paused", issue.paused))
        if issue.is_from_outside and sandbox_problem(self._session.config):
            return self._halt(issue, board, State("paused", _NO_SANDBOX))
        if number in self._runs:
            return State("working")
        default, theirs = remote.tips[remote.default_branch], remote.tips.get(issue.branch)
        has_work = board.has_work()
        if not (has_work or board.is_behind(default, theirs)):
            stopped = board.journal.runs.last()
            assert stopped and stopped.stop
            return State(stopped.stop, stopped.reason)
        base, last = board.wanted_base(default, theirs), self._last.get(number)
        inputs = (board.count_inputs(), base, theirs)
        if has_work and (limit := self._budget.used_up(number)):
            return State("limit", limit)
        is_same = last and last.inputs == inputs and last.last_event in (0, board.journal.last_seq())
        if last and last.finish and is_same and time.time() < last.retry_at:
            return State("stuck" if last.finish.stop == "done" else last.finish.stop, last.finish.reason)
        if len(self._runs) >= self._jobs:
            return State("queued")
        if not issue.comment:  # If the token cannot write, this fails before any agent is paid.
            Publisher(self._session, self._records, number, board, State("working")).publish_comment()
        for commit in filter(None, (base, theirs)):
            remote.fetch_large_files(commit)
        board.repo.set_base(base)
        self._start(issue, _LastRun(inputs, failures=last.failures if last else 0))
        return State("working")

    def _start(self, issue: Watched, last: _LastRun, stop: str = "") -> None:
        agents = self._agents.for_strangers if issue.is_from_outside else self._agents.usual
        run = IssueRun(self._session, issue, agents, self._budget, self._clock.run_ended.set)
        if stop:
            run.stop(stop)
        self._runs[issue.number], self._last[issue.number] = run, last
        run.thread.start()

    def _halt(self, issue: Watched, board: IssueBoard, state: State) -> State:
        if issue.number in self._runs:
            self._runs[issue.number].stop(state.reason)
            self._last[issue.number].inputs = None
        elif board.last_run_died() and issue.number not in self._last:
            self._start(issue, _LastRun(None), stop=state.reason)  # This ends the calls that it left running.
        return state

    def _show(self, issue: Watched, state: State, board: IssueBoard | None) -> None:
        """Print the state if it is new, and keep it for `status` and the dashboard."""
        self._states[issue.number], line = state, self._session.masked(summary_line(issue, state))
        if self._lines.get(issue.number) != line:
            self._lines[issue.number] = line
            self._clock.say(line)
        if board and board.journal.get_meta(ISSUE) != line:
            board.journal.set_meta(ISSUE, line)
            if issue.pull and state.name in ("done", "ended"):
                urls, name = self._session.config.reports.notify, self._session.settings.repo
                notify = Notifier(board.journal, urls, project=name, secrets="(?!)", account=str)
                notify(Event(seq=0, at=time.time(), kind="report", text=line))

    def _report_error(self, issue: Watched, error: SignoffError) -> None:
        state = State("working") if issue.number in self._runs else State("error", str(error))
        if not issue.branch:
            return self._show(issue, state, None)
        with IssueBoard(self._session.repo, issue.branch) as board:
            self._show(issue, state, board)
            self._settled.pop(issue.number, None)
            if not _may_pass(error) or isinstance(error, GitError):
                with suppress(TrackerError):
                    Publisher(self._session, self._records, issue.number, board, state).publish_comment()
        return None

    def _wind_down(self, *, lets_finish: bool) -> None:
        """Wait for the runs, and say on their issues that they have stopped, if the tracker answers."""
        for run in self._runs.values():
            while lets_finish and run.thread.is_alive() and not self._clock.must_stop_now:
                run.thread.join(0.1)
        for run in self._runs.values():
            run.stop(STOPPED)
        for number, run in self._runs.items():
            run.thread.join()
            issue, state = self._records.all[number], State("stopped", STOPPED)
            with IssueBoard(self._session.repo, issue.branch) as board:
                self._show(issue, state, board)
                with suppress(SignoffError, Halt):
                    Publisher(self._session, self._records, number, board, state).publish_comment()


def _may_pass(error: SignoffError) -> bool:
    if isinstance(error, GitError):
        return not _REFUSED_BY_THE_SERVER.search(str(error))
    return isinstance(error, TrackerError) and error.is_transient
