"""The part of the REST API that GitHub, Gitea and Forgejo have in common."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal

from signoff._core.tracker_config import TrackerConfig
from signoff._tracker.apis.http import Client
from signoff._tracker.apis.interface import STATUS_NAME, Comment, FailedCheck, Issue, Pull, Tracker

_MAX_STATUS_CHARS = 140


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def login_of(item: Mapping[str, Any], key: str = "user") -> str:
    """Empty for a deleted user, and for what was imported: Gitea gives that to the user who imported it."""
    return "" if item.get("original_author") else str((item.get(key) or {}).get("login", ""))


def comment_fields(item: Mapping[str, Any]) -> dict[str, Any]:
    return {"id": item["id"], "author": login_of(item), "body": item.get("body") or ""}


def failed_statuses(statuses: Iterable[Mapping[str, Any]], state_key: str) -> list[FailedCheck]:
    return [
        FailedCheck(name=status["context"], output=status.get("description") or "")
        for status in statuses
        if status[state_key] in ("failure", "error") and status["context"] != STATUS_NAME
    ]


class Forge(Tracker):
    def __init__(self, config: TrackerConfig, client: Client) -> None:
        self._config, self._client, self._repo = config, client, f"/repos/{config.repo}"
        self._default_branch = ""

    def now(self) -> float:
        return self._client.now

    def _is_the_label(self, label: Mapping[str, Any] | None) -> bool:
        return bool(label and label["name"].casefold() == self._config.label.casefold())

    def _issue(self, item: Mapping[str, Any]) -> Issue:
        return Issue(
            number=item["number"],
            title=item["title"],
            body=item.get("body") or "",
            author=login_of(item),
            is_open=item["state"] == "open",
            has_label=any(map(self._is_the_label, item["labels"] or ())),
            updated=seconds(item["updated_at"]),
            url=item["html_url"],
        )

    def _pull(self, item: Mapping[str, Any]) -> Pull:
        return Pull(
            number=item["number"],
            branch=item["head"]["ref"],
            title=item["title"],
            state="merged" if item["merged_at"] else item["state"],
            is_draft=bool(item.get("draft")),
            updated=seconds(item["updated_at"]),
            closed=seconds(item["closed_at"]) if item["closed_at"] else None,
            url=item["html_url"],
            node=item.get("node_id", ""),
        )

    def issue(self, number: int) -> Issue | None:
        item = self._client.get_if_found(f"{self._repo}/issues/{number}")
        return self._issue(item) if item else None

    def _comments(self, items: Iterable[Mapping[str, Any]]) -> list[Comment]:
        return [Comment(**comment_fields(item)) for item in items]

    def add_comment(self, number: int, body: str) -> int:
        return int(self._client.write("POST", f"{self._repo}/issues/{number}/comments", body=body)["id"])

    def edit_comment(self, id: int, body: str) -> None:
        self._client.write("PATCH", f"{self._repo}/issues/comments/{id}", body=body)

    def set_status(self, commit: str, state: Literal["success", "pending"], text: str, url: str) -> None:
        fields = {"context": STATUS_NAME, "description": text[:_MAX_STATUS_CHARS], "target_url": url}
        self._client.write("POST", f"{self._repo}/statuses/{commit}", state=state, **fields)
