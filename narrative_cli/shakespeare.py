"""`narrative shakespeare`: what can be done with a character model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from narrative_assets.errors import NarrativeError
from narrative_cli.terminal import note, say, say_json
from narrative_cli.train import CheckpointFlag, say_results
from narrative_cli.world import AsJson

if TYPE_CHECKING:
    from training.checkpoints import Checkpoint
    from training.shakespeare.model import CharacterModel

commands = typer.Typer(help="Sample from a character model, restore text with it, or set it beside its controls.")
app = typer.Typer()
app.add_typer(commands, name="shakespeare")


@commands.command()
def sample(
    checkpoint: CheckpointFlag = None,
    length: Annotated[int, typer.Option(min=1, max=1_000_000, help="Characters to write.")] = 500,
    temperature: Annotated[float, typer.Option(min=0, max=10, help="Lower is safer, and duller.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
) -> None:
    """Write text from pure noise."""
    found, model = _loaded(checkpoint)
    import torch

    if found.metadata.metrics["curriculum/corruption_level"] < 1:
        note("This model's curriculum stopped before pure noise, so it has never written freely. Train it for longer.")
    torch.manual_seed(seed)
    say(model.sample(1, length, temperature)[0])


@commands.command()
def restore(
    text: Annotated[str | None, typer.Argument(help="The corrupted text. Left out, it is read from stdin.")] = None,
    checkpoint: CheckpointFlag = None,
    rate: Annotated[float, typer.Option(min=0, max=0.9, help="About what share of its characters is wrong.")] = 0.3,
    edits: Annotated[
        Literal["substitutions", "all"], typer.Option(help="With `all`, some may be swapped, extra or missing.")
    ] = "substitutions",
) -> None:
    """Restore a corrupted text."""
    from narrative_assets.storyworld.text_files import decode_text

    model = _loaded(checkpoint)[1]
    given = decode_text(sys.stdin.buffer.read()).rstrip("\r\n") if text is None else text
    say(model.restore(given.encode(errors="replace").decode().replace("\r\n", "\n"), rate, edits == "all"))


@commands.command()
def compare(
    checkpoint: CheckpointFlag = None,
    steps: Annotated[int, typer.Option(min=0, help="The budget of each trained control. 0 trains none.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Held-out figures beside copying, n-grams, supervised training, and GRPO without each of its parts."""
    found, model = _loaded(checkpoint)
    import msgspec

    from training.shakespeare.baselines import compare_with_baselines, trained_controls
    from training.shakespeare.dataset import Dataset
    from training.shakespeare.evaluation import results_table
    from training.shakespeare.settings import ShakespeareSettings

    settings = msgspec.convert(found.metadata.config | {"device": "auto", "threads": 0}, ShakespeareSettings)
    dataset = Dataset.of(found.path.parent, settings, model.device)
    if dataset.alphabet != model.alphabet:
        raise NarrativeError(f"The text in {found.path.parent} is not the one that this checkpoint was trained on.")
    metrics = compare_with_baselines(model, dataset)
    for name, own in trained_controls(settings, dataset, steps) if steps else ():
        note(f"trained: {name}")
        metrics[name] = own
    metrics["the held-out text"] = dataset.evaluator.word_metrics([dataset.held_out])
    if as_json:
        say_json(metrics)
    else:
        say_results({"held-out text": results_table(metrics)})


def _loaded(path: Path | None) -> tuple["Checkpoint", "CharacterModel"]:
    from training.checkpoints import find_checkpoint
    from training.lifecycle import require

    found = find_checkpoint("shakespeare", path)
    require({"torch": "train", "safetensors": "train"})
    from training.shakespeare.model import CharacterModel
    from training.state import choose_device

    return found, CharacterModel.load(found.path, choose_device())
