"""Watching a run: a live line under the events on a terminal, and plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from signoff._cli.account import event_line
from signoff._cli.output import COLOURS, say
from signoff._core.records import Event, JobProgress, Progress, cost_in_words
from signoff._core.text import strip_controls


def _worth_a_line(event: Event) -> bool:
    """The run's own account covers its start and stop, and `show` has every passing check."""
    routine = event.data.get("outcome") in ("pass", "note") and not event.text.startswith(
        ("pass: red", "pass: audit:", "pass: suite")
    )
    return event.kind not in ("run", "stop") and not routine


def _print_plainly(update: Event | Progress) -> None:
    if isinstance(update, Event) and _worth_a_line(update):
        with contextlib.suppress(BrokenPipeError):  # A reader that went away is no reason to stop working.
            say(*event_line(update))


def _doing(job: JobProgress) -> tuple[str, str]:
    return strip_controls(f"{job.task or 'board'}: {job.stage}"), job.activity


@contextlib.contextmanager
def watching() -> Iterator[Callable[[Event | Progress], None]]:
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
            jobs = [_doing(job) for job in update.jobs or [update]]
            if len(jobs) == 1:
                title, rows = jobs[0][0], [Text(f"  {jobs[0][1]}", "dim")]
            else:
                title = f"{len(jobs)} jobs"
                shown = jobs[: live.console.height]
                rows = [Text.assemble((f"  {what}", "bold"), (f"  {how}", "dim")) for what, how in shown]
            spinner.update(text=Text.assemble((title, "bold"), (f"  {facts}", "dim")))
            live.update(Group(spinner, Text("\n", no_wrap=True, overflow="ellipsis").join(rows)))
        elif _worth_a_line(update):
            text, mood = event_line(update)
            live.console.print(Text(text, COLOURS.get(mood, "")))

    with Live(spinner, refresh_per_second=8, transient=True) as live:
        yield show
