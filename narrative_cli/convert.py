"""The `convert` command."""

from pathlib import Path
from typing import Annotated

import typer

from narrative_cli.terminal import note
from narrative_cli.world import FileOrId

app = typer.Typer()


@app.command()
def convert(
    world: FileOrId, output: Annotated[Path, typer.Option("-o", "--output", help="The file to write.")]
) -> None:
    """Write a world, in any dialect or as a draft, as a file that the SweepWeave editor opens whole."""
    from narrative_assets import conversion
    from narrative_assets.reading import read
    from narrative_assets.store.files import write_output
    from narrative_assets.store.lookup import source_named

    reading = read(source_named(world))
    result = conversion.convert(reading.playable())
    write_output(output, result.data)
    for found in (*conversion.losses(reading.diagnostics), *result.diagnostics):
        note(found)
    note(f"Wrote {output}")
