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
    """Write any world or draft for the editor (.json), as a draft (.draft.json) or in ink (.ink)."""
    from narrative_assets.conversion import formats, losses
    from narrative_assets.reading import read
    from narrative_assets.store.files import write_output
    from narrative_assets.store.lookup import source_named

    formats.check_name(output)
    reading = read(source_named(world))
    result = formats.converted(reading.playable(), output)
    write_output(output, result.data)
    for found in (*losses(reading.diagnostics), *result.diagnostics):
        note(found)
    note(f"Wrote {output}")
