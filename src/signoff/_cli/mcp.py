"""The `mcp` and `install` commands."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import signoff
from signoff._cli.output import GlobalOptions, Json, emit, say

app = typer.Typer()


class Host(StrEnum):
    claude = "claude"
    codex = "codex"


@app.command()
def mcp(
    project: Annotated[
        Path, typer.Option(exists=True, file_okay=False, help="The project's folder.")
    ] = Path(),
    agent: Annotated[str | None, typer.Option(help="For runs, if signoff.toml names no agent.")] = None,
    desktop: Annotated[bool, typer.Option("--desktop", help="Serve a private desktop instead.")] = False,
    apps: Annotated[
        list[str] | None,
        typer.Option("--app", metavar="CMD", help="An application for that desktop. May be repeated."),
    ] = None,
) -> None:
    """Serve the board, or a desktop, to another agent, over MCP on stdin and stdout."""
    if desktop:
        from signoff._api.desktop import serve

        serve(project.resolve(), apps or ())
        return
    if apps:
        raise typer.BadParameter("--app needs --desktop")
    from signoff._mcp.board import BoardTools

    BoardTools(lambda: signoff.Project(project, branch=GlobalOptions.branch), agent).serve()


@app.command()
def install(
    host: Annotated[Host, typer.Argument(case_sensitive=False)],
    hook: Annotated[
        bool, typer.Option("--hook", help="Run `signoff check` whenever Claude Code ends its turn.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make Claude Code or Codex your chief of staff: install signoff's plugin or skill for it."""
    from signoff._mcp.install import for_claude, for_codex

    if hook and host is not Host.claude:
        raise typer.BadParameter("--hook is for Claude Code")
    written = list(map(str, for_claude(hook=hook) if host is Host.claude else for_codex()))
    if as_json:
        emit({"written": written})
    else:
        say(f"Wrote {' and '.join(written)}.\nStart {host.value} in your project, and ask it to use signoff.")
