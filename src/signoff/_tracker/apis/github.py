"""GitHub, and GitHub Enterprise. GraphQL is used for what REST cannot do."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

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

_PAGE = 100
_MAX_LOG_CHARS, _MAX_LOGS = 200_000, 3
_EVENTS: dict[str, Literal["labelled", "reopened", "renamed"]] = {
    "labeled": "labelled",
    "reopened": "reopened",
    "renamed": "renamed",
}
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }"""


def addresses(url: str | None) -> tuple[str, str, str]:
    """The site, its REST API and its GraphQL API. `url` may be either of the first two."""
    site = re.sub(
        r"(?i)/api/v3$|(?<=//)(api|www)\.(?=github\.com$|[\w-]+\.ghe\.com$)", "", url or "https://github.com"
    )
    if re.search(r"(?i)//(github|[\w-]+\.ghe)\.com$", site):
        api = site.replace("//", "//api.")
        return site, api, f"{api}/graphql"
    return site, f"{site}/api/v3", f"{site}/api/graphql"


class GitHub(Forge):
    def __init__(self, config: TrackerConfig, token: str, waiting: Waiting) -> None:
        self._site, api, self._graphql_url = addresses(config.url)
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        super().__init__(config, Client(api, headers, waiting, paced=True))

    def _graphql(self, query: str, **variables: Any) -> Any:
        reply = self._client.send(
            "POST", self._graphql_url, json={"query": query, "variables": variables}
        ).json()
        if reply.get("errors"):
            raise TrackerError(f"GitHub refuses a GraphQL request: {reply['errors'][0]['message']}", 200)
        return reply["data"]

    def repository(self) -> Repository:
        self._default_branch = self._client.get(self._repo)["default_branch"]
        login = self._graphql("query { viewer { login } }")["viewer"]["login"]  # An app may not GET /user.
        url = f"{self._site}/{self._config.repo}.git"
        return Repository(default_branch=self._default_branch, git_url=url, login=login)

    def can_write(self, login: str) -> bool:
        found = self._client.get_if_found(f"{self._repo}/collaborators/{quote(login, safe='')}/permission")
        return bool(found) and found["permission"] in ("admin", "write")  # "maintain" is given as "write".

    def labelled_issues(self) -> list[Issue]:
        items = self._client.pages(
            f"{self._repo}/issues", labels=self._config.label, state="open", per_page=_PAGE
        )
        return [self._issue(item) for item in items if "pull_request" not in item]

    def events(self, number: int) -> list[IssueEvent]:
        return [
            IssueEvent(
                id=item["id"],
                kind=_EVENTS[item["event"]],
                by=login_of(item, "actor"),
                at=seconds(item["created_at"]),
                old_title=item.get("rename", {}).get("from", ""),
            )
            for item in self._client.pages(f"{self._repo}/issues/{number}/events", per_page=_PAGE)
            if item["event"] in _EVENTS and (item["event"] != "labeled" or self._is_the_label(item["label"]))
        ]

    def may_be_edited_since(self, issue: Issue, moment: float) -> bool:
        owner, name = self._config.repo.split("/")
        found = self._graphql(_LAST_EDIT, owner=owner, name=name, number=issue.number)
        edited = found["repository"]["issue"]["lastEditedAt"]
        return bool(edited) and seconds(edited) >= moment

    def comments(self, number: int) -> list[Comment]:
        return self._comments(self._client.pages(f"{self._repo}/issues/{number}/comments", per_page=_PAGE))

    def recent_pulls(self) -> Iterator[Pull]:
        return map(
            self._pull,
            self._client.pages(f"{self._repo}/pulls", state="all", sort="updated", direction="desc"),
        )

    def pull_from(self, branch: str) -> Pull | None:
        head = f"{self._config.repo.partition('/')[0]}:{branch}"
        return next(map(self._pull, self._client.get(f"{self._repo}/pulls", head=head, state="all")), None)

    def open_pull(self, branch: str, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"head": branch, "base": self._default_branch, "title": title, "body": body, "draft": draft}
        return self._pull(self._client.write("POST", f"{self._repo}/pulls", **fields))

    def edit_pull(self, pull: Pull, body: str, *, draft: bool) -> Pull:
        edited = self._pull(self._client.write("PATCH", f"{self._repo}/pulls/{pull.number}", body=body))
        if edited.is_draft != draft:
            name = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
            change = f"mutation($id: ID!) {{ {name}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            self._graphql(change, id=edited.node)
        return edited._with(is_draft=draft)

    def reviews(self, pull: Pull) -> tuple[list[Review], list[LineComment]]:
        path = f"{self._repo}/pulls/{pull.number}"
        items = list(self._client.pages(f"{path}/reviews", per_page=_PAGE))
        pending = {item["id"] for item in items if item["state"] == "PENDING"}
        reviews = [
            Review(**comment_fields(item), requests_changes=item["state"] == "CHANGES_REQUESTED")
            for item in items
            if item["state"] in ("CHANGES_REQUESTED", "COMMENTED")
        ]
        comments = map(_line_comment, self._client.pages(f"{path}/comments", per_page=_PAGE) if items else ())
        return reviews, [comment for comment in comments if comment.review not in pending]

    def reply(self, pull: Pull, comment: LineComment, body: str) -> None:
        self._client.write(
            "POST", f"{self._repo}/pulls/{pull.number}/comments/{comment.thread}/replies", body=body
        )

    def failed_checks(self, commit: str) -> list[FailedCheck]:
        path = f"{self._repo}/commits/{commit}"
        failed = failed_statuses(self._client.pages(f"{path}/status", "statuses", per_page=_PAGE), "state")
        for run in self._client.pages(f"{path}/check-runs", "check_runs", per_page=_PAGE):
            if run["conclusion"] in ("failure", "timed_out"):
                is_job = (run["app"] or {}).get("slug") == "github-actions" and len(failed) < _MAX_LOGS
                texts = [run["output"][name] for name in ("title", "summary", "text")]
                texts.append(self._log(run["id"]) if is_job else "")
                failed.append(FailedCheck(name=run["name"], output="\n".join(filter(None, texts))))
        return failed

    def _log(self, job: int) -> str:
        """A job's log up to its last error, without the times. Its check run has the same id."""
        log = self._client.end_of_text(f"{self._repo}/actions/jobs/{job}/logs", _MAX_LOG_CHARS)
        before, mark, after = re.sub(r"(?m)^\d{4}-\S+Z ", "", log).rpartition("##[error]")
        return before + after.partition("\n")[0] if mark else after


def _line_comment(item: Mapping[str, Any]) -> LineComment:
    return LineComment(
        **comment_fields(item),
        thread=str(item.get("in_reply_to_id") or item["id"]),
        review=item["pull_request_review_id"],
        path=item["path"],
        line=item.get("original_line"),
        is_on_old_side=item.get("side") == "LEFT",
        commit=item["original_commit_id"],
        hunk=item["diff_hunk"],
    )
