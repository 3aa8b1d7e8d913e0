"""The `serve` command, which starts the dashboard."""

from pathlib import Path
from typing import Annotated

import typer

from signoff._cli.output import Json, emit


def serve(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 7446 if it is free. 0 takes any free one.")
    ] = None,
    new_token: Annotated[bool, typer.Option("--new-token", help="Make earlier addresses useless.")] = False,
    as_json: Json = False,
) -> None:
    """Serve the dashboard on this machine only, and print its address. Runs outlive it."""
    from signoff._web import server

    def announce(url: str) -> None:
        if as_json:
            emit({"url": url})
        else:
            typer.echo(url)
            typer.echo(
                "Whoever has this address can act as you. Ctrl-C ends the server; runs go on.", err=True
            )

    server.serve(Path(), port=port, new_token=new_token, announce=announce)
