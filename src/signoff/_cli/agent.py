"""`agent`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff._cli.output import Json, emit, is_interactive, say
from signoff._core.errors import EXIT_CODES, UsageError

if TYPE_CHECKING:
    from signoff import Trace


class Mode(StrEnum):
    step = "step"
    plan = "plan"


def _run_id(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="RUN", help=help)
    return option


def agent(
    goal: Annotated[str | None, typer.Argument(help="What you want.")] = None,
    agent: Annotated[str | None, typer.Option(help='An agent of kind "api", or api:PROVIDER:MODEL.')] = None,
    steps: Annotated[int | None, typer.Option(help="Stop after this many more model calls.")] = None,
    instructions: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Standing instructions, sent on every step.")
    ] = None,
    mode: Annotated[
        Mode | None, typer.Option(case_sensitive=False, help="Go step by step, or write a plan first.")
    ] = None,
    irreversible: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="This tool waits for approval. May be repeated.")
    ] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="Every tool call waits for approval.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="It cannot change a file.")] = False,
    resume: Annotated[str | None, _run_id("Go on with a run, such as agent-1.")] = None,
    approve: Annotated[str | None, _run_id("Allow the call that a run waits on, and go on.")] = None,
    reject: Annotated[str | None, _run_id("Refuse it, and go on. GOAL is then your reason.")] = None,
    as_json: Json = False,
) -> None:
    """Run the built-in agent alone, on the files in this folder. Nothing checks its work."""
    from signoff._api import alone
    from signoff._cli.steps import StepPrinter, print_pending
    from signoff._host.repo import Repo

    repo, ids = Repo.find(Path()), [id for id in (resume, approve, reject) if id is not None]
    options = alone.Options(
        folder=str(Path.cwd().resolve().relative_to(repo.root)),
        agent=agent,
        instructions=instructions,
        mode=mode,
        irreversible=tuple(irreversible or ()),
        confirm=confirm,
        read_only=read_only,
    )
    if len(ids) + (goal is not None and reject is None) != 1:
        raise UsageError("give a goal, or one of --resume, --approve and --reject")
    if ids and options != alone.Options(folder=options.folder):
        raise UsageError("a run goes on with the options that it began with; only --steps may be given")
    worker = alone.configured_agent(repo, alone.options_of(repo, ids[0]) if ids else options, steps)
    earlier = [
        step for id in ids for step in worker.trace(id).trace if step.result is not None or not step.tool
    ]
    listener = None if as_json else StepPrinter(tuple(earlier))
    worker._on_wait = lambda text: say(text, "wait") if listener else None
    if not as_json and not any(getattr(tool, "name", "") == "shell" for tool in worker._tools):
        say("Without bubblewrap, it has no shell; see `signoff doctor`.", "note")
    if approve is not None:
        trace = worker.approve(approve, listener=listener)
    elif reject is not None:
        trace = worker.reject(reject, goal or "", listener=listener)
    else:
        trace = worker.resume(ids[0], listener=listener) if ids else worker.run(goal or "", listener=listener)
    while trace.pending and not as_json:
        print_pending(trace.pending)
        if not is_interactive():
            break
        reply = input("Allow it? [y/N, or say why not] ").strip()
        if reply.lower() in ("y", "yes"):
            trace = worker.approve(trace.id, listener=listener)
        else:
            trace = worker.reject(trace.id, "" if reply.lower() in ("n", "no") else reply, listener=listener)
    (emit if as_json else _conclude)(trace)
    sys.exit(EXIT_CODES[trace.stop or "error"])


def _conclude(trace: "Trace") -> None:
    from signoff._cli.steps import print_ending

    print_ending(trace)
    if trace.pending:
        say(f"Next: signoff agent --approve {trace.id} (or --reject)")
    elif trace.stop in ("limit", "stopped", "error"):
        say(f"Next: signoff agent --resume {trace.id}")
