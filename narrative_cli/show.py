"""`narrative show`."""

import typer

app = typer.Typer()
