"""Gitea, and its fork Forgejo. A server describes its API at /api/swagger."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

from signoff._core.errors import UsageError
from signoff._core.tracker_config import TrackerConfig
from signoff._tracker.apis.forge import Forge, comment_fields, failed_statuses, login_of, seconds
from signoff._tracker.apis.http import Client, Waiting
from signoff._tracker.apis.interface import (
    Comment,
    FailedCheck,
    Issue,
    IssueEvent,
    LineComment,
    Pull,
    Repository,
    Review,
    TrackerError,
)

_PAGE = 50
_EVENTS: dict[str, Literal["labelled", "reopened", "renamed"]] = {
    "label": "labelled",
    "reopen": "reopened",
    "change_title": "renamed",
}
_DRAFT_PREFIX = re.compile(r"(?i)^(WIP:|\[WIP\])\s*")
"""Gitea takes a pull request for a draft if its title starts like this."""


class Gitea(Forge):
    def __init__(self, config: TrackerConfig, token: str, waiting: Waiting) -> None:
        if not config.url:
            raise UsageError(f"[tracker] needs the `url` of your {config.kind} server")
        self._site, self._is_admin = config.url.removesuffix("/api/v1"), False
        self._anonymous = Client(self._site, {}, waiting)
        super().__init__(config, Client(f"{self._site}/api/v1", {"Authorization": f"token {token}"}, waiting))

    def repository(self) -> Repository:
        found, login = self._client.get(self._repo), self._client.get("/user")["login"]
        self._default_branch, self._is_admin = found["default_branch"], found["permissions"]["admin"]
        if not found["permissions"]["push"]:
            raise UsageError(f"the token's user {login} may not push to {self._config.repo}")
        if not self._is_admin and self._has_teams():
            raise UsageError(
                f"Gitea tells only an admin of {self._config.repo} who has write access through a team; "
                f"make the token's user {login} one"
            )
        url = f"{self._site}/{self._config.repo}.git"
        return Repository(default_branch=self._default_branch, git_url=url, login=login)

    def _has_teams(self) -> bool:
        try:
            self._client.get(f"{self._repo}/teams")
        except TrackerError as error:
            if error.is_transient:
                raise
            return error.status != 405  # The answer for a repository that a person owns.
        return True

    def can_write(self, login: str) -> bool:
        if not self._is_admin:  # Where there are no teams, exactly those who can write can be assigned.
            return any(user["login"] == login for user in self._client.get(f"{self._repo}/assignees"))
        found = self._client.get_if_found(f"{self._repo}/collaborators/{quote(login, safe='')}/permission")
        return bool(found) and found["permission"] in ("owner", "admin", "write")

    def labelled_issues(self) -> list[Issue]:
        issues, query = [], {"labels": self._config.label, "state": "open", "type": "issues"}
        for item in self._client.pages(f"{self._repo}/issues", until_empty=False, limit=_PAGE, **query):
            if all(label["name"] != self._config.label for label in item["labels"] or ()):
                return self._issues_when_the_filter_fails()
            issues.append(self._issue(item))
        return issues

    def _issues_when_the_filter_fails(self) -> list[Issue]:
        """Gitea ignores a filter by a label in another letter case, and by one of the organisation."""
        for label in filter(self._is_the_label, self._client.pages(f"{self._repo}/labels", limit=_PAGE)):
            if label["name"] != self._config.label:
                self._config = self._config._with(label=label["name"])
                return self.labelled_issues()
        items = self._client.pages(f"{self._repo}/issues", limit=_PAGE, state="open", type="issues")
        return [issue for issue in map(self._issue, items) if issue.has_label]

    def events(self, number: int) -> list[IssueEvent]:
        # The timeline's total is only that of one page. A label's event has a body if it adds the label.
        return [
            IssueEvent(
                id=item["id"],
                kind=_EVENTS[item["type"]],
                by=login_of(item),
                at=seconds(item["created_at"]),
                old_title=item["old_title"],
            )
            for item in self._client.pages(
                f"{self._repo}/issues/{number}/timeline", until_empty=True, limit=_PAGE
            )
            if item["type"] in _EVENTS
            if item["type"] != "label" or (item["body"] and self._is_the_label(item["label"]))
        ]

    def may_be_edited_since(self, issue: Issue, moment: float) -> bool:
        """The API has no history of edits. The site has one, but shows it to no token."""
        path = f"/{self._config.repo}/issues/{issue.number}/content-history/list"
        try:
            history = self._anonymous.get(path, comment_id=0)["results"] or []
        except TrackerError as error:
            if (error.status or 0) >= 500:
                raise
            return issue.updated > moment
        times = [re.search(r'datetime="([^"]+)"[^<]*</relative-time>$|$', entry["name"]) for entry in history]
        return any(not (found and found[1]) or seconds(found[1]) >= moment for found in times)

    def comments(self, number: int) -> list[Comment]:
        return self._comments(self._client.get(f"{self._repo}/issues/{number}/comments"))  # It has no pages.

    def recent_pulls(self) -> Iterator[Pull]:
        items = self._client.pages(f"{self._repo}/pulls", state="all", sort="recentupdate", limit=20)
        return map(self._pull, filter(None, items))

    def pull_from(self, branch: str) -> Pull | None:
        item = self._client.get_if_found(
            f"{self._repo}/pulls/{quote(self._default_branch, safe='')}/{branch}"
        )
        return self._pull(item) if item else None

    def open_pull(self, branch: str, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"head": branch, "base": self._default_branch, "title": _title(title, draft), "body": body}
        return self._pull(self._client.write("POST", f"{self._repo}/pulls", **fields))

    def edit_pull(self, pull: Pull, body: str, *, draft: bool) -> Pull:
        path = f"{self._repo}/pulls/{pull.number}"
        return self._pull(self._client.write("PATCH", path, title=_title(pull.title, draft), body=body))

    def reviews(self, pull: Pull) -> tuple[list[Review], list[LineComment]]:
        path, reviews, comments = f"{self._repo}/pulls/{pull.number}/reviews", [], []
        for item in self._client.pages(path, limit=_PAGE):
            if item["state"] in ("REQUEST_CHANGES", "COMMENT") and not item["dismissed"]:
                reviews.append(Review(**comment_fields(item), requests_changes=item["state"] != "COMMENT"))
            if item["comments_count"] and item["state"] != "PENDING":
                comments += [
                    _line_comment(one, item) for one in self._client.get(f"{path}/{item['id']}/comments")
                ]
        return reviews, sorted(comments, key=lambda comment: comment.id)

    def reply(self, pull: Pull, comment: LineComment, body: str) -> None:
        """The API has no replies. Gitea shows the comments on one line as a thread."""
        side = "old_position" if comment.is_on_old_side else "new_position"
        comments = [{"path": comment.path, side: comment.line, "body": body}]
        path = f"{self._repo}/pulls/{pull.number}/reviews"
        self._client.write("POST", path, event="COMMENT", commit_id=comment.commit, comments=comments)

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        statuses = self._client.pages(f"{self._repo}/commits/{commit}/status", "statuses", limit=_PAGE)
        return failed_statuses(statuses, "status")


def _title(title: str, draft: bool) -> str:
    return "WIP: " * draft + _DRAFT_PREFIX.sub("", title)


def _line_comment(item: Mapping[str, Any], review: Mapping[str, Any]) -> LineComment:
    return LineComment(
        **comment_fields(item),
        thread=f"{review['commit_id']}:{item['path']}:{item['position']}:{item['original_position']}",
        review=review["id"],
        path=item["path"],
        line=item["position"] or item["original_position"],
        is_on_old_side=not item["position"],
        commit=review["commit_id"],
        hunk=item["diff_hunk"],
        is_resolved=bool(item["resolver"]),
    )
