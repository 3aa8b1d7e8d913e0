"""What every part of `watch` works with."""

import re
from collections.abc import Callable
from functools import cache

from signoff._core.config import Config
from signoff._core.contract import criteria_with_commands
from signoff._core.tracker_config import TrackerConfig
from signoff._host.environment import secrets_of
from signoff._host.repo import Repo
from signoff._journal import Journal
from signoff._tracker.apis import tracker_for
from signoff._tracker.apis.http import Waiting
from signoff._tracker.apis.interface import Comment, TrackerError
from signoff._tracker.credentials import take_token
from signoff._tracker.remote import Remote
from signoff._tracker.text import MARK, inert, replaced_in_markdown


class Session:
    """A connection to the tracker and its repository."""

    def __init__(
        self, repo: Repo, config: Config, settings: TrackerConfig, sleep: Callable[[float, str], None]
    ) -> None:
        self.repo, self.config, self.settings = repo, config, settings
        token = take_token(repo, config, settings.token_env)
        self.tracker = tracker_for(settings, token, Waiting(config.limits.retry_seconds, sleep))
        try:
            repository = self.tracker.repository()
        except TrackerError as error:
            if error.status != 404:
                raise
            unknown = (
                f"the tracker has no repository {settings.repo} that the token may see; "
                "is `kind` right, and is `url` the server's address alone?"
            )
            raise TrackerError(unknown, error.status) from error
        self.login, self.remote = repository.login, Remote(repo, repository, token)
        self._secrets = f"{re.escape(token)}|{secrets_of(repo, config)}"
        self._can_write = cache(self.tracker.can_write)

    def forget_permissions(self) -> None:
        self._can_write.cache_clear()

    def can_write(self, login: str) -> bool:
        return bool(login) and self._can_write(login)

    def mark_of(self, comment: Comment) -> str | None:
        """What a comment of signoff's own is for. None for any other: the token's user may be a person."""
        found = MARK.match(comment.body) if comment.author == self.login else None
        return found[1] if found else None

    def may_steer(self, comment: Comment) -> bool:
        return bool(comment.body.strip()) and not MARK.match(comment.body) and self.can_write(comment.author)

    def masked(self, text: str) -> str:
        return re.sub(self._secrets, "[masked]", text)

    def for_tracker(self, text: str, journal: Journal) -> str:
        """The text without keys and hidden checks, and with nothing that the tracker would act on."""
        versions = (version for task in journal.board.all() for version in journal.board.versions(task.id))
        visible, hidden = set[str](), set[str]()
        for version in versions:
            visible.update(command for _, command in criteria_with_commands(version.contract, hidden=False))
            hidden.update(command for _, command in criteria_with_commands(version.contract, hidden=True))
        for command in sorted(hidden - visible, key=len, reverse=True):
            if words := command.replace("\\", "").split():
                text = replaced_in_markdown(text, r"\s+".join(map(re.escape, words)), "[a hidden check]")
        return inert(replaced_in_markdown(self.masked(text), self._secrets, "[masked]"))
