"""The commands that only read: `status`, `log`, `show` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from signoff._cli.output import Json, emit, open_project, say
from signoff._core.errors import UsageError


def status(as_json: Json = False) -> None:
    """Say what is proved, what is not, and whether a run is alive."""
    from signoff._api.waiting import waiting_agents
    from signoff._cli.status_text import print_status

    project = open_project()
    if as_json:
        emit(project.status())
    else:
        print_status(project.status(), waiting_agents(project.root))


def log(
    task: Annotated[str | None, typer.Argument(help="Only this task's events.")] = None,
    last: Annotated[
        int | None, typer.Option("--last", "-n", min=0, max=10**9, help="Only the last N.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the journal's events."""
    from signoff._cli.status_text import event_line

    events = open_project().log(task=task, last=last)
    if as_json:
        emit(events)
    for event in () if as_json else events:
        say(*event_line(event, dated=True))


def show(
    id: Annotated[str, typer.Argument(help="A task, a request about one, a call-N or an agent-N.")],
    as_json: Json = False,
) -> None:
    """Show a task, with its contract, attempts, findings, receipt and diff; or an agent's steps."""
    from signoff._api.traces import is_trace_id
    from signoff._cli.detail import print_detail
    from signoff._cli.steps import print_trace

    project = open_project()
    if is_trace_id(id) and all(task.id != id for task in project.tasks()):
        (emit if as_json else print_trace)(project.trace(id))
    elif as_json:
        emit(project.show(id))
    else:
        print_detail(project.show(id), project.trace)


def report(
    handoff: Annotated[
        bool, typer.Option("--handoff", help="Add what a newcomer needs to carry on.")
    ] = False,
    html: Annotated[
        bool, typer.Option("--html", help="One web page to share, in place of Markdown.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Write to this file.")] = None,
    as_json: Json = False,
) -> None:
    """Write the evidence as Markdown, fit for a pull request, or as a web page."""
    html = html or (out is not None and out.suffix.lower() in (".html", ".htm"))
    if html and handoff:
        raise UsageError("a handoff is Markdown; give --html or --handoff, not both")
    if html:
        from signoff._web.static_report import html_report

        text = html_report(open_project())
    else:
        text = open_project().report(handoff=handoff)
    if out:
        out.write_text(text, encoding="utf-8")
    if as_json:
        emit({"html" if html else "markdown": text})
    elif not out:
        say(text.rstrip())
