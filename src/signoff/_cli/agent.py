"""The `agent` command, which runs the built-in agent without a board or checks."""

import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from signoff._cli.output import Json, emit, is_interactive, say
from signoff._core.errors import EXIT_CODES, UsageError
from signoff._core.text import one_line, strip_controls

if TYPE_CHECKING:
    from signoff import Trace


class Mode(StrEnum):
    step = "step"
    plan = "plan"


def _run_id_option(help: str) -> typer.models.OptionInfo:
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
    resume: Annotated[str | None, _run_id_option("Go on with a run, such as agent-1.")] = None,
    approve: Annotated[str | None, _run_id_option("Allow the call that a run waits on, and go on.")] = None,
    reject: Annotated[str | None, _run_id_option("Refuse it, and go on. GOAL is then your reason.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the runs and the notes.")] = False,
    forget: Annotated[int | None, typer.Option(metavar="NOTE", help="Delete a note, by its number.")] = None,
    as_json: Json = False,
) -> None:
    """Run the built-in agent alone, on the files in this folder. Nothing checks its work."""
    from signoff._api import standalone
    from signoff._cli.steps import StepPrinter, print_pending

    ids = [id for id in (resume, approve, reject) if id is not None]
    if len(ids) + (goal is not None and reject is None) + listing + (forget is not None) != 1:
        raise UsageError("give a goal, or one of --resume, --approve, --reject, --list and --forget")
    if forget is not None:
        standalone.delete_note(Path(), forget)
    if listing or forget is not None:
        _print_runs_and_notes(*standalone.runs_and_notes(Path()), as_json)
        return
    options = standalone.AgentOptions(
        agent=agent,
        instructions=instructions,
        mode=mode,
        irreversible=tuple(irreversible or ()),
        confirm=confirm,
        read_only=read_only,
    )
    note = partial(_note, as_json)
    if ids:
        agent_run = standalone.open_run(Path(), ids[0], options, steps, note)
    else:
        agent_run = standalone.begin(Path(), goal or "", options, steps, note)
    earlier = agent_run.finished_steps()
    if earlier and not ids:
        note(f"{agent_run.id} has this goal and has not ended, so it goes on.")
    listener = None if as_json else StepPrinter(earlier)
    if approve is None and reject is None:
        trace = agent_run.resume(listener)
    else:
        trace = agent_run.decide(listener, None if reject is None else goal or "")
    while trace.stop == "waiting" and trace.pending and not as_json:
        print_pending(trace.pending)
        if not is_interactive():
            break
        try:
            objection = _ask_for_objection()
        except (EOFError, KeyboardInterrupt):
            say()
            break
        trace = agent_run.decide(listener, objection, trace.pending)
    (emit if as_json else _print_outcome)(trace)
    sys.exit(EXIT_CODES[trace.stop or "error"])


def _print_runs_and_notes(runs: list["Trace"], notes: dict[int, str], as_json: bool) -> None:
    if as_json:
        listed = [run.model_dump(mode="json", exclude={"trace"}) for run in runs]
        emit({"runs": listed, "notes": [{"id": id, "text": text} for id, text in notes.items()]})
        return
    for run in runs:
        say(f"{run.id:<10} {run.stop or 'not ended':<10} {one_line(run.goal, 80)}", run.stop)
    for id, text in notes.items():
        say(f"note {id:<5} {text}")
    if not runs and not notes:
        say("There are no runs and no notes.")


def _note(as_json: bool, text: str) -> None:
    if as_json:
        print(strip_controls(text), file=sys.stderr)
    else:
        say(text, "note")


def _ask_for_objection() -> str | None:
    """Asks whether to allow a tool call. Returns None to allow it, or else the reason, maybe empty."""
    reply = input("Allow it? [y/N, or say why not] ").strip()
    return {"y": None, "yes": None, "n": "", "no": ""}.get(reply.lower(), reply)


def _print_outcome(trace: "Trace") -> None:
    from signoff._cli.steps import print_ending

    print_ending(trace)
    if trace.pending:
        say(f"Next: signoff agent --approve {trace.id} (or --reject)")
    elif trace.stop in ("limit", "stopped", "error"):
        say(f"Next: signoff agent --resume {trace.id}")
