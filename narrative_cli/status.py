"""`narrative status`."""

import typer

app = typer.Typer()
