"""The entry point. It registers every command, and turns errors into messages and exit codes."""

import gc
import io
import os
import sqlite3
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from signoff._cli import (
    agent,
    check,
    harden,
    maintenance,
    mcp,
    plan,
    probe,
    research,
    running,
    serve,
    steering,
    tasks,
    viewing,
    watch,
    worker,
)
from signoff._cli.output import GlobalOptions
from signoff._core.errors import SignoffError, UsageError
from signoff._core.text import strip_controls


class _Commands(TyperGroup):
    """Lists each command with its whole first sentence, which would otherwise be cut to one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for top in self.commands.values():
            for command in (top, *getattr(top, "commands", {}).values()):
                command.short_help = command.get_short_help_str(200)


app = typer.Typer(
    cls=_Commands,
    help="Keeps coding agents working for days, and counts only what is proved.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(running.demo, check.check, maintenance.init, maintenance.doctor, running.run, watch.watch, agent.agent),
    *(
        viewing.status,
        viewing.log,
        viewing.show,
        viewing.report,
        serve.serve,
        maintenance.verify,
        maintenance.merge,
    ),
    *(steering.approve, steering.reject, steering.answer, steering.tell, steering.stop, maintenance.gc),
    worker.worker,
):
    app.command()(command)
for part in (plan, research, harden, probe, mcp):
    app.add_typer(part.app)
app.add_typer(tasks.app, name="task")
app.add_typer(tasks.goals, name="goal")
app.add_typer(steering.lessons, name="lesson")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"signoff {version('signoff')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    branch: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Use the board of a branch of `research`, `harden` or `watch`, not signoff/work.",
        ),
    ] = None,
) -> None:
    GlobalOptions.branch = branch


def main() -> None:
    # Garbage collection during imports and pydantic's plugin search would take a third of a short command.
    gc.set_threshold(50_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    try:
        if any(word.encode(errors="replace").decode() != word for word in sys.argv[1:]):
            raise UsageError("an argument is not valid UTF-8")
        app(prog_name="signoff")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (SignoffError, OSError, sqlite3.DatabaseError) as error:
        print(f"signoff: {strip_controls(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
