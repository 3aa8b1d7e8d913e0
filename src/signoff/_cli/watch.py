"""The `watch` command."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from signoff._cli.output import Json, emit, is_interactive, open_project, say
from signoff._cli.running import with_consent
from signoff._core.errors import EXIT_CODES, Halt, Stop

_WORST_FIRST: tuple[Stop, ...] = ("error", "limit", "stuck", "waiting", "stopped")


def watch(
    once: Annotated[bool, typer.Option("--once", help="Do what there is to do, and exit.")] = False,
    jobs: Annotated[int, typer.Option(help="Work on up to this many issues at once.")] = 1,
    agent: Annotated[str | None, typer.Option(help="A name from [agents], or KIND[:MODEL].")] = None,
    as_json: Json = False,
) -> None:
    """Turn the tracker's labelled issues into pull requests."""
    from signoff._tracker import api
    from signoff._tracker.watcher import Outcome

    def tell(text: str) -> None:
        if not as_json:
            say(f"{datetime.now():%H:%M:%S}  {text}")

    def work(agent: str | None) -> list[Outcome]:
        return api.watch(project._state, once=once, jobs=jobs, agent=agent, say=tell)

    project = open_project()
    try:
        outcomes = with_consent(project, agent, work, can_ask=is_interactive() and not as_json)
    except Halt as halt:
        tell("stopped")
        sys.exit(EXIT_CODES[halt.stop])
    issues = [
        {
            "number": issue.number,
            "title": issue.title,
            "state": state.name,
            "reason": state.reason,
            "branch": issue.branch or None,
            "pull_request": issue.pull and issue.pull.url,
        }
        for issue, state in outcomes
    ]
    if as_json:
        emit({"issues": issues})
    elif not issues:
        tell("no open issue has the label")
    names = {state.name for _, state in outcomes}
    sys.exit(next((EXIT_CODES[stop] for stop in _WORST_FIRST if stop in names), 0))
