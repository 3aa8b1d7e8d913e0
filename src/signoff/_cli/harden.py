"""`harden`."""

import typer

app = typer.Typer()
