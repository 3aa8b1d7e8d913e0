"""The `task claim`, `submit`, `renew` and `release` commands, for work done outside a run."""

import contextlib
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff._cli.output import Json, emit, indented, open_project, say
from signoff._core.errors import EXIT_CODES

if TYPE_CHECKING:
    from signoff._outside.claiming import Claimed

Lease = Annotated[str | None, typer.Argument(help="The lease, or its task. Not needed inside the clone.")]


def claim(
    id: Annotated[str | None, typer.Argument(help="Default: the next task that is ready.")] = None,
    holder: Annotated[str, typer.Option("--as", metavar="NAME", help="Who does the work.")] = "someone",
    seconds: Annotated[float, typer.Option(help="How long the lease lasts.")] = 7200,
    as_json: Json = False,
) -> None:
    """Be the executor yourself: get a task's contract and a clone, under a lease."""
    claimed = open_project().claim(id, holder=holder, seconds=seconds)
    if as_json:
        emit(claimed)
    elif claimed:
        say(claimed.brief)
        _print_lease(claimed)
    else:
        say("No task is ready to be claimed; `signoff task claim ID` says what one waits for.")
    sys.exit(0 if claimed else EXIT_CODES["stuck"])


def _print_lease(claimed: "Claimed") -> None:
    say(f"{claimed.id} is yours until {datetime.fromtimestamp(claimed.expires):%a %H:%M:%S}.", bold=True)
    say(f'Work in {claimed.clone}\nThen: signoff task submit {claimed.lease} -m "what you changed"')


def submit(
    lease: Lease = None,
    message: Annotated[str, typer.Option("--message", "-m", help="One line on what you changed.")] = "",
    agent: Annotated[str | None, typer.Option(help="The auditor, if signoff.toml names no agent.")] = None,
    as_json: Json = False,
) -> None:
    """Send a claimed task's clone through the verified step, and wait for the verdict."""
    from signoff._cli.live import watching

    with contextlib.nullcontext() if as_json else watching() as listener:
        result = open_project().submit(lease, message, agent=agent, listener=listener)
    task = result.task
    if as_json:
        emit(result)
    else:
        state = ", ".join(
            filter(None, (task.status.replace("_", " "), task.commit and task.commit[:10], task.reason))
        )
        state = "still yours" if result.lease else state
        mood = "fail" if result.verdict == "refused" else task.status
        say(f"{result.verdict.capitalize()}: {task.id} is {state}", mood, bold=True)
        for finding in result.findings:
            say(f"  {finding.check}: {finding.summary}", "fail")
            say(indented(finding.output[-2000:]))
        if result.lease:
            say(f"Fix that in the clone, {result.clone}\nThen: signoff task submit {result.lease}")
    sys.exit({"accepted": 0, "waiting": EXIT_CODES["waiting"]}.get(result.verdict, 1))


def see_through(lease: str, agent: str | None = None) -> None:
    """The process behind a submission that is not waited for. It never submits anything itself."""
    from signoff._host.repo import Repo
    from signoff._outside import submitting
    from signoff._step.project_state import ProjectState

    submitting.verify_submission(ProjectState(Repo.find(Path())), lease, agent, None)


def renew(lease: Lease = None, as_json: Json = False) -> None:
    """Start a lease's time anew."""
    (emit if as_json else _print_lease)(open_project().renew(lease))


def release(lease: Lease = None, as_json: Json = False) -> None:
    """Give a claimed task back."""
    task = open_project().release(lease)
    if as_json:
        emit(task)
    else:
        say(f"{task.id} is free again.")
