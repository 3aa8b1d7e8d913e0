"""Periodic progress reports, and notifications of reports, questions and the end of a run."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from signoff._core.records import CLOSED, Event, Progress, Strength, Task, cost_in_words
from signoff._core.text import summarize_list
from signoff._journal import Journal

if TYPE_CHECKING:
    import apprise

_NOTIFIED_EVENTS = ("report", "request", "stop")
_SEND_TIMEOUT_SECONDS = 15


def progress_summary(journal: Journal, only: Sequence[Task] | None = None) -> str:
    """One line with the finished tasks by strength of proof, the open tasks, and the cost."""
    tasks = [task for task in (journal.board.all() if only is None else only) if task.status != "dropped"]
    groups = {
        **{proof: [task.id for task in tasks if task.proof == proof] for proof in get_args(Strength)},
        "still open": [task.id for task in tasks if task.status not in CLOSED],
    }
    parts = [
        f"{len(ids)} of {len(tasks)} {name} ({summarize_list(ids)})" for name, ids in groups.items() if ids
    ]
    return "; ".join([*parts, cost_in_words(journal.runs.spent())])


class PeriodicReport:
    def __init__(self, journal: Journal, every_minutes: float | None) -> None:
        self._journal, self._minutes, self._last = journal, every_minutes, time.monotonic()

    def report_if_due(self) -> None:
        if self._minutes and time.monotonic() - self._last >= self._minutes * 60:
            self._last = time.monotonic()
            self._journal.log("report", progress_summary(self._journal))


def problems_with_urls(urls: Sequence[str]) -> Iterator[str]:
    """Says which notification URLs cannot work. It never quotes one, since a URL holds its token."""
    for number, url in enumerate(urls, 1):
        which = f"URL {number} of reports.notify"
        if unset := [
            name for name in re.findall(r"\$\{?([A-Z_][A-Z0-9_]*)\b", url) if not os.environ.get(name)
        ]:
            yield f"{which} needs ${unset[0]}, which is not set, so it will get no notification"
        elif not _new_targets().add(os.path.expandvars(url)):
            yield f"{which} is not one that Apprise knows, so it will get no notification"


def _new_targets() -> "apprise.Apprise":
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL)
    return apprise.Apprise()


class Notifier:
    """A listener that sends notifications. If one fails or hangs, that is logged and the run goes on."""

    def __init__(
        self, journal: Journal, urls: Sequence[str], *, project: str, secrets: str, account: Callable[[], str]
    ) -> None:
        self._account = account
        self._journal, self._urls, self._project, self._secrets = journal, urls, project, secrets

    def __call__(self, update: Event | Progress) -> None:
        if not (self._urls and isinstance(update, Event) and update.kind in _NOTIFIED_EVENTS):
            return
        text = update.text
        if update.kind == "stop":
            text = f"{text}\n{progress_summary(self._journal)}\n\n{self._account()}".strip()
        sent: list[bool] = []
        body = re.sub(self._secrets, "[masked]", text)
        sender = threading.Thread(target=lambda: sent.append(self._send(update.kind, body)), daemon=True)
        sender.start()
        sender.join(_SEND_TIMEOUT_SECONDS)
        if sent != [True]:
            self._journal.log("note", "a notification could not be sent; check reports.notify")

    def _send(self, kind: str, body: str) -> bool:
        import apprise

        targets = _new_targets()
        known = [targets.add(os.path.expandvars(url)) for url in self._urls]
        title = f"signoff {kind}: {self._project}"
        return bool(targets.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT)) and all(
            known
        )
