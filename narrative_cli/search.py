"""`narrative search`."""

import typer

app = typer.Typer()
