"""`narrative evaluate`."""

import typer

app = typer.Typer()
