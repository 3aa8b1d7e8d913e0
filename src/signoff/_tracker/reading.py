"""Reads what has changed on the tracker. An issue or a pull request that has not changed costs no request."""

import time
from itertools import takewhile

from signoff._tracker.apis.interface import Issue, TokenRefused, TrackerError
from signoff._tracker.board import IssueBoard
from signoff._tracker.feedback import take_ci_result, take_comments, take_pull_feedback
from signoff._tracker.intake import take_in
from signoff._tracker.records import Records, Watched
from signoff._tracker.session import Session

_PULLS_READ = "pulls read"
_OVERLAP_SECONDS = 60
"""A change may appear in a list a little late."""
_LONGEST_CI_PAUSE = 900
GONE = "the issue was deleted or moved"
_UNLABELLED = "the label was removed"
_CLOSED = "the issue is closed"
NOT_LISTED = (GONE, _UNLABELLED, _CLOSED)
"""The reasons for a pause with which an issue is not in the tracker's list of labelled ones."""


class Reader:
    def __init__(self, session: Session, records: Records) -> None:
        self._session, self._records, self._tracker = session, records, session.tracker
        self._labelled: dict[int, Issue] = {}
        self._listed_at = 0.0
        self._next_ci_read: dict[str, float] = {}

    def read_lists(self) -> None:
        records = self._records
        self._session.forget_permissions()
        self._labelled = {issue.number: issue for issue in self._tracker.labelled_issues()}
        self._listed_at = listed_at = self._tracker.now()
        for issue in self._labelled.values():
            if issue.number not in records.all:
                records.save(
                    Watched(number=issue.number, title=self._session.masked(issue.title), url=issue.url)
                )
        by_pull = {issue.pull.number: issue for issue in records.all.values() if issue.pull}
        since = float(records.get_meta(_PULLS_READ) or listed_at) - _OVERLAP_SECONDS
        for pull in (
            takewhile(lambda pull: pull.updated >= since, self._tracker.recent_pulls()) if by_pull else ()
        ):
            if pull.number in by_pull:
                records.save(by_pull[pull.number]._with(pull=pull))
        records.set_meta(_PULLS_READ, str(listed_at))

    def _if_final(self, updated: float) -> float | None:
        """Times are whole seconds. So what has just changed is read once more, in case it changed twice."""
        return updated if updated < self._listed_at - 1 else None

    def read(self, number: int) -> None:
        known = self._records.all[number]
        if issue := self._labelled.get(number):
            if issue.updated != known.read:
                self._read_issue(known, issue)
        elif known.branch and not known.has_ended and known.paused not in NOT_LISTED:
            self._confirm_pause(known)
        known = self._records.all[number]
        if known.pull and not (known.paused or known.has_ended) and known.pull.updated != known.pull_read:
            with IssueBoard(self._session.repo, known.branch) as board:
                take_pull_feedback(self._session, known.pull, board)
            self._records.save(known._with(pull_read=self._if_final(known.pull.updated)))

    def _read_issue(self, known: Watched, issue: Issue) -> None:
        known = self._records.save(take_in(self._session, known, issue))
        if not (known.paused or known.has_ended):
            with IssueBoard(self._session.repo, known.branch) as board:
                take_comments(self._session, board, self._tracker.comments(issue.number), known.shown_request)
        self._records.save(known._with(read=self._if_final(issue.updated)))

    def _confirm_pause(self, known: Watched) -> None:
        """A list that changes between two of its pages can leave an issue out."""
        if not (issue := self._tracker.issue(known.number)):
            self._records.save(known._with(paused=GONE, read=None))
        elif not (issue.is_open and issue.has_label):
            reason = _UNLABELLED if issue.is_open else _CLOSED
            self._records.save(known._with(paused=reason, read=None))

    def read_ci(self, issue: Watched) -> None:
        """A result of CI changes no time of update. The older a push is, the less often it is asked for."""
        commit = self._session.remote.tips.get(issue.branch)
        if not (commit and issue.pull) or issue.paused or issue.has_ended:
            return
        if time.time() >= self._next_ci_read.get(commit, 0):
            self._records.save(issue._with(ci_problem=self._read_ci(issue, commit)))
            pause = min((time.time() - issue.pushed_at) / 4, _LONGEST_CI_PAUSE)
            self._next_ci_read[commit] = time.time() + max(pause, self._session.settings.poll_seconds)

    def _read_ci(self, issue: Watched, commit: str) -> str:
        """Returns why it failed, or "". The other work goes on, since a token may lack only this right."""
        try:
            with IssueBoard(self._session.repo, issue.branch) as board:
                take_ci_result(self._session, board, commit)
        except TokenRefused:
            raise
        except TrackerError as error:
            return self._session.masked(str(error))
        return ""
