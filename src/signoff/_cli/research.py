"""`research`."""

import typer

app = typer.Typer()
