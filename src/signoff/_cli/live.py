"""Prints a run's events as they happen. On a terminal, a live progress line is shown below them."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from signoff._cli.output import COLOURS, say
from signoff._cli.status_text import event_line
from signoff._core.records import Event, JobProgress, Progress, cost_in_words
from signoff._core.text import strip_controls


def _should_print(event: Event) -> bool:
    """Returns False for a run's start and stop, and for most passing checks.

    The final status covers the former, and `signoff show` lists the latter.
    """
    routine = event.data.get("outcome") in ("pass", "note") and not event.text.startswith(
        ("pass: red", "pass: audit:", "pass: suite")
    )
    return event.kind not in ("run", "stop") and not routine


def _print_plainly(update: Event | Progress) -> None:
    if isinstance(update, Event) and _should_print(update):
        with contextlib.suppress(BrokenPipeError):  # The run continues even if the reader closed the pipe.
            say(*event_line(update))


def _job_label_and_activity(job: JobProgress) -> tuple[str, str]:
    return strip_controls(f"{job.task or 'board'}: {job.stage}"), job.activity


@contextlib.contextmanager
def watching() -> Iterator[Callable[[Event | Progress], None]]:
    """Yields a listener that prints a run's events and progress."""
    if not sys.stdout.isatty():
        yield _print_plainly
        return
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    started, spinner = time.monotonic(), Spinner("dots")

    def show(update: Event | Progress) -> None:
        if isinstance(update, Progress):
            elapsed = timedelta(seconds=round(time.monotonic() - started))
            facts = f"round {update.spent.rounds} · {elapsed} · {cost_in_words(update.spent)}"
            jobs = [_job_label_and_activity(job) for job in update.jobs or [update]]
            if len(jobs) == 1:
                title, rows = jobs[0][0], [Text(f"  {jobs[0][1]}", "dim")]
            else:
                title = f"{len(jobs)} jobs"
                shown = jobs[: live.console.height]
                rows = [Text.assemble((f"  {what}", "bold"), (f"  {how}", "dim")) for what, how in shown]
            spinner.update(text=Text.assemble((title, "bold"), (f"  {facts}", "dim")))
            live.update(Group(spinner, Text("\n", no_wrap=True, overflow="ellipsis").join(rows)))
        elif _should_print(update):
            text, mood = event_line(update)
            live.console.print(Text(text, COLOURS.get(mood, "")))

    with Live(spinner, refresh_per_second=8, transient=True) as live:
        yield show
