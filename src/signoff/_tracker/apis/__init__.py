"""The trackers. To add one, implement `Tracker` in a file of its own, and list it in TRACKERS."""

from collections.abc import Callable

from signoff._core.errors import UsageError
from signoff._core.table import suggestion_for
from signoff._core.tracker_config import TrackerConfig
from signoff._tracker.apis.gitea import Gitea
from signoff._tracker.apis.github import GitHub
from signoff._tracker.apis.http import Waiting
from signoff._tracker.apis.interface import Tracker

TRACKERS: dict[str, Callable[[TrackerConfig, str, Waiting], Tracker]] = {
    "github": GitHub,
    "gitea": Gitea,
    "forgejo": Gitea,
}


def tracker_for(config: TrackerConfig, token: str, waiting: Waiting) -> Tracker:
    if config.kind not in TRACKERS:
        raise UsageError(
            f"there is no tracker {config.kind!r}; {suggestion_for(config.kind, list(TRACKERS))}"
        )
    return TRACKERS[config.kind](config, token, waiting)
