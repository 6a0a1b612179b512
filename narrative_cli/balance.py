"""The `balance` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from narrative_assets.errors import NarrativeError
from narrative_cli.terminal import note, say, say_json, say_table
from narrative_cli.world import AsJson, FileOrId

if TYPE_CHECKING:
    from narrative_assets.balance import Balance

app = typer.Typer()


@app.command()
def balance(
    world: FileOrId,
    output: Annotated[Path, typer.Option("-o", "--output", help="The file to write: .json, .draft.json or .ink.")],
    low: Annotated[float, typer.Option("--min", help="The lowest odds of any ending, from 0 to 1.")] = 0.02,
    high: Annotated[float, typer.Option("--max", help="The highest odds of any ending.")] = 1.0,
    exhausted: Annotated[
        float | None,
        typer.Option("--max-exhausted", help="The share of plays that may run out of scenes. By default, as before."),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    effort: Annotated[float, typer.Option(help="Multiplies the budget of the search.")] = 1.0,
    as_json: AsJson = False,
) -> None:
    """Move thresholds until each ending's odds are in range and no play is stuck. Exits with 1 if that fails."""
    from narrative_assets.balance import balancer
    from narrative_assets.balance.draft_file import patched
    from narrative_assets.conversion import formats, losses
    from narrative_assets.reading import load, read
    from narrative_assets.store.files import write_output
    from narrative_assets.store.lookup import source_named
    from narrative_assets.storyworld.drafts.parsing import parse_draft

    kind, source = formats.check_name(output), source_named(world)
    if output.is_file() and Path(world).is_file() and output.samefile(world):
        raise NarrativeError(f"{output} is the file to be balanced. Give the output another name.")
    reading = read(source)
    playable = reading.playable()
    given = parse_draft(reading.document) if reading.is_draft else playable
    result = balancer.balance(given, low=low, high=high, exhausted=exhausted, seed=seed, effort=effort)
    if result.draft is not None and kind == ".draft.json":
        data, diagnostics = patched(source, reading.document, result.draft), []
    else:
        conversion = formats.converted(result.world, output)
        data, diagnostics = conversion.data, [*losses(reading.diagnostics), *conversion.diagnostics]
    if kind != ".ink":
        result = result.measured_on(load(data))
    write_output(output, data)
    if as_json:
        say_json(_as_json(result))
    else:
        _say_result(result)
    for found in diagnostics:
        note(found)
    note(f"Wrote {output}" if result.in_range else f"Wrote the nearest that was found to {output}")
    raise typer.Exit(0 if result.in_range else 1)


def _as_json(result: "Balance") -> dict[str, Any]:
    return {
        "in_range": result.in_range,
        "reasons": result.reasons,
        "changes": [asdict(each) | {"place": each.place._asdict()} for each in result.changes],
        **{name: asdict(getattr(result, name)) for name in ("wanted", "before", "after")},
        "hopeless": result.hopeless,
        "side_effects": result.side_effects,
    }


def _say_result(result: "Balance") -> None:
    before, after = result.before, result.after
    for change in result.changes:
        say(f"{change.place}\n  - {change.before}\n  + {change.after}")
    if result.changes:
        say()
    rows = [(name, before.endings.get(name), share) for name, share in after.endings.items()]
    others = (("(stuck)", before.stuck, after.stuck), ("(exhausted)", before.exhausted, after.exhausted))
    say_table(
        ("ending", "before", "after"), [*rows, *(row for row in others if row[1].probability + row[2].probability)]
    )
    say()
    say("The new odds are exact." if after.plays is None else f"The new odds are from {after.plays:,} fresh plays.")
    for effect in result.side_effects:
        say(f"Side effect: {effect}.")
    if after.exhausted.probability and result.wanted.exhausted is None:
        say("Some plays run out of scenes before an ending. `--max-exhausted 0` moves thresholds to prevent that too.")
    count = sum(len(change.numbers) for change in result.changes)
    moved = f"{count} threshold{'' if count == 1 else 's'} moved"
    if result.in_range:
        say(f"In range, with {moved}." if count else "Already in range: nothing changed.")
        return
    say(f"Out of range, with {moved}:")
    for reason in result.reasons:
        say(f"  {reason}")
