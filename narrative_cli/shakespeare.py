"""`narrative shakespeare`."""

import typer

app = typer.Typer()
