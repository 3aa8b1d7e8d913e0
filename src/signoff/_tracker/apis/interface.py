"""What `watch` needs from a tracker. Every time is in seconds since the epoch, by the server's clock."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

from signoff._core.errors import SignoffError
from signoff._core.model import Frozen

STATUS_NAME = "signoff"
"""The name of signoff's own status on a commit."""


class TrackerError(SignoffError):
    def __init__(self, message: str, status: int | None = None) -> None:
        """`status` is the HTTP status, or None if there was no usable reply."""
        super().__init__(message)
        self.status = status

    @property
    def is_transient(self) -> bool:
        return self.status is None or self.status >= 500


class TokenRefused(TrackerError):
    """No request can succeed until the user replaces the token."""


class Repository(Frozen):
    default_branch: str
    git_url: str
    login: str
    """The user that the token belongs to."""


class Issue(Frozen):
    number: int
    title: str
    body: str
    author: str
    is_open: bool
    has_label: bool
    updated: float
    url: str


class IssueEvent(Frozen):
    id: int
    kind: Literal["labelled", "reopened", "renamed"]
    """"labelled" is only for the watched label."""
    by: str
    at: float
    old_title: str = ""


class Comment(Frozen):
    id: int
    author: str
    body: str


class LineComment(Comment):
    """A review's comment on a place in the diff."""

    thread: str
    """Equal for the comments of one thread."""
    review: int | None
    path: str
    line: int | None
    is_on_old_side: bool
    commit: str
    """The commit that `line` refers to."""
    hunk: str
    is_resolved: bool = False


class Review(Comment):
    """A submitted review that does not approve."""

    requests_changes: bool


class Pull(Frozen):
    number: int
    branch: str
    title: str
    state: Literal["open", "merged", "closed"]
    is_draft: bool
    updated: float
    closed: float | None
    url: str
    node: str = ""
    """Its id in GitHub's GraphQL API."""


class FailedCheck(Frozen):
    name: str
    output: str


class Tracker(ABC):
    """Each method may raise TrackerError. One that creates something may have done so in spite of that."""

    @abstractmethod
    def now(self) -> float:
        """The time of the last reply."""

    @abstractmethod
    def repository(self) -> Repository: ...

    @abstractmethod
    def can_write(self, login: str) -> bool: ...

    @abstractmethod
    def labelled_issues(self) -> list[Issue]:
        """The open issues that have the label."""

    @abstractmethod
    def issue(self, number: int) -> Issue | None:
        """None if it was deleted or moved."""

    @abstractmethod
    def events(self, number: int) -> list[IssueEvent]:
        """Oldest first."""

    @abstractmethod
    def may_be_edited_since(self, issue: Issue, moment: float) -> bool:
        """False only if the issue's body is known to be the same as at that moment."""

    @abstractmethod
    def comments(self, number: int) -> list[Comment]:
        """The conversation of an issue or a pull request, oldest first."""

    @abstractmethod
    def add_comment(self, number: int, body: str) -> int: ...

    @abstractmethod
    def edit_comment(self, id: int, body: str) -> None: ...

    @abstractmethod
    def recent_pulls(self) -> Iterator[Pull]:
        """All pull requests, the last updated first. Pages are fetched as they are needed."""

    @abstractmethod
    def pull_from(self, branch: str) -> Pull | None:
        """The pull request from one of the repository's own branches, open or not."""

    @abstractmethod
    def open_pull(self, branch: str, title: str, body: str, *, draft: bool) -> Pull: ...

    @abstractmethod
    def edit_pull(self, pull: Pull, body: str, *, draft: bool) -> Pull: ...

    @abstractmethod
    def reviews(self, pull: Pull) -> tuple[list[Review], list[LineComment]]:
        """Oldest first, without what is not submitted yet."""

    @abstractmethod
    def reply(self, pull: Pull, comment: LineComment, body: str) -> None: ...

    @abstractmethod
    def failed_checks(self, commit: str) -> list[FailedCheck]: ...

    @abstractmethod
    def set_status(self, commit: str, state: Literal["success", "pending"], text: str, url: str) -> None: ...
