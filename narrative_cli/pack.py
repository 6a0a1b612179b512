"""`narrative pack`: check and read plots and scene packs."""

from pathlib import Path
from typing import Annotated

import typer

from narrative_assets.errors import NarrativeError
from narrative_cli.terminal import say

app = typer.Typer()
_pack = typer.Typer(help="Check and read plots and scene packs for the procedural writer.")
app.add_typer(_pack, name="pack")

_TRIALS = 4


@_pack.command()
def check(paths: Annotated[list[Path], typer.Argument(help="Packs, or folders of them.")]) -> None:
    """Name every fault of these packs, and judge some worlds written with each. Exit with 1 if there is a fault."""
    from narrative_assets.generation.procedural.templates import pack_files

    is_sound = True
    for file in (file for path in paths for file in pack_files(path)):
        faults = _faults(file)
        for line in faults or [f"no faults, and {_TRIALS} worlds written with it are accepted"]:
            say(f"{file}: {line}")
        is_sound &= not faults
    raise typer.Exit(0 if is_sound else 1)


@_pack.command()
def play(
    path: Annotated[Path, typer.Argument(help="A pack.")],
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1000, help="How many plays.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other plays.")] = 0,
) -> None:
    """Print random plays, each of another world written with this pack."""
    import narrative_assets as na
    from narrative_assets.evaluation.transcripts import sample_transcripts
    from narrative_assets.generation.procedural.library import sound_pack
    from narrative_assets.generation.procedural.trial import trial_drafts

    for config, draft in trial_drafts(sound_pack(path), count, seed):
        world = na.load(draft)
        say(f"# {world.title} ({config.setting}; {', '.join(config.themes)})")
        for line in (*sample_transcripts(world, 1, seed, 10**6)[0].text.splitlines(), ""):
            say(line)


def _faults(file: Path) -> list[str]:
    from narrative_assets.generation.configs import brief_of
    from narrative_assets.generation.procedural.checking import faults_of
    from narrative_assets.generation.procedural.templates import read_pack
    from narrative_assets.generation.procedural.trial import trial_drafts
    from narrative_assets.quality.verdict import judge

    try:
        pack = read_pack(file)
    except NarrativeError as error:
        return [str(error)]
    if faults := faults_of(pack):
        return faults
    verdicts = (judge(draft, brief_of(config)) for config, draft in trial_drafts(pack, _TRIALS, 0))
    return [f"a world written with it is rejected: {each.rejection}" for each in verdicts if not each.accepted]
