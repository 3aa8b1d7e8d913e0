"""Prints a run's events as they happen, and what each job is doing and for how long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from signoff._cli.output import COLOURS, say
from signoff._cli.status_text import event_line
from signoff._core.records import Event, JobProgress, Progress, cost_in_words
from signoff._core.text import strip_controls

_PASSES_WORTH_A_LINE = ("red gate", "red", "parts", "suite", "audit")
_FIRST_SILENCE_SECONDS = 30
"""Without a terminal, progress is printed after this long without a line. The time doubles each time."""


def _line_for(event: Event) -> tuple[str, str] | None:
    """The line to print and its mood, or None for a run's start and stop, and for most passing checks.

    The final status covers the former, and `signoff show` lists the latter.
    """
    outcome = event.data.get("outcome")
    if event.kind != "finding":
        return None if event.kind in ("run", "stop") or outcome in ("pass", "note") else event_line(event)
    name = event.data["check"]
    summary = event.text.removeprefix(f"{outcome}: {name}: ")
    if outcome == "note":
        return None
    if outcome == "pass":
        if not any(name == check or name.startswith(f"{check} c") for check in _PASSES_WORTH_A_LINE):
            return None
        if name.startswith("audit "):
            return None  # The verdict on one criterion. The verdict on the whole follows.
        text = f"audit passed: {summary}" if name == "audit" else summary
    else:
        text = f"{'not accepted' if outcome == 'fail' else 'could not be checked'}: {summary} [{name}]"
    return event_line(event._with(text=text))


def _duration(since: float) -> timedelta:
    return timedelta(seconds=round(time.monotonic() - since))


class _JobClocks:
    """Remembers when each running job began, and when it began its present stage."""

    def __init__(self) -> None:
        self._began: dict[str | None, float] = {}
        self._stage_began: dict[tuple[str | None, str], float] = {}

    def describe(self, progress: Progress) -> list[tuple[str, str]]:
        """For each job, a label with its stage and times, and its latest activity."""
        jobs, now = progress.jobs or [progress], time.monotonic()
        self._began = {job.task: self._began.get(job.task, now) for job in jobs}
        stages = [(job.task, job.stage) for job in jobs]
        self._stage_began = {stage: self._stage_began.get(stage, now) for stage in stages}
        return [(self._label(job), job.activity) for job in jobs]

    def _label(self, job: JobProgress) -> str:
        label = f"{job.stage}, for {_duration(self._stage_began[job.task, job.stage])}"
        return strip_controls(
            f"{job.task}: {label} ({_duration(self._began[job.task])} on this task)" if job.task else label
        )


class _PlainPrinter:
    """A listener for a pipe or a file."""

    def __init__(self) -> None:
        self._clocks = _JobClocks()
        self._printed_at, self._silence = time.monotonic(), _FIRST_SILENCE_SECONDS

    def __call__(self, update: Event | Progress) -> None:
        if isinstance(update, Progress):
            jobs = self._clocks.describe(update)
            if time.monotonic() - self._printed_at >= self._silence:
                self._silence *= 2
                for label, _ in jobs:
                    self._print(f"{datetime.now():%H:%M:%S}  {label}", "")
        elif line := _line_for(update):
            self._silence = _FIRST_SILENCE_SECONDS
            self._print(*line)

    def _print(self, text: str, mood: str) -> None:
        self._printed_at = time.monotonic()
        with contextlib.suppress(BrokenPipeError):  # The run continues even if the reader closed the pipe.
            say(text, mood)


@contextlib.contextmanager
def watching() -> Iterator[Callable[[Event | Progress], None]]:
    """Yields a listener that prints a run's events and progress."""
    if not sys.stdout.isatty():
        yield _PlainPrinter()
        return
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    started, spinner, clocks = time.monotonic(), Spinner("dots"), _JobClocks()

    def show(update: Event | Progress) -> None:
        if isinstance(update, Progress):
            jobs = clocks.describe(update)[: live.console.height]
            facts = f"round {update.spent.rounds} · {_duration(started)} · {cost_in_words(update.spent)}"
            rows = [Text.assemble((f"  {what}", "bold"), (f"  {how}", "dim")) for what, how in jobs]
            spinner.update(text=Text(facts, "dim"))
            live.update(Group(spinner, Text("\n", no_wrap=True, overflow="ellipsis").join(rows)))
        elif line := _line_for(update):
            live.console.print(Text(line[0], COLOURS.get(line[1], "")))

    with Live(spinner, refresh_per_second=8, transient=True) as live:
        yield show
