"""`probe`."""

import typer

app = typer.Typer()
