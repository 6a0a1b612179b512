"""`narrative agent`."""

import typer

app = typer.Typer()
