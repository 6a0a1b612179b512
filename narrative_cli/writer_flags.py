"""The flags that choose a writer for one `run` or `eval`. Each overrides its key under `[writer]` in narrative.toml."""

from pathlib import Path
from typing import Annotated, Any

import typer

Writer = Annotated[str | None, typer.Option(metavar="NAME", help="procedural, openai, local, or an installed writer.")]
BaseUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible server, such as http://127.0.0.1:8000/v1.")]
KeyVariable = Annotated[str | None, typer.Option(metavar="NAME", help="The environment variable that holds its key.")]
Temperature = Annotated[float | None, typer.Option(help="Left out, the server's default.")]
MaxTokens = Annotated[int | None, typer.Option(help="The limit on a draft or a raw file.")]
Examples = Annotated[int | None, typer.Option(help="Show this many accepted worlds in each prompt.")]
Inject = Annotated[list[Path] | None, typer.Option(help="A text file or folder for prompts to draw on. Repeatable.")]
Prompt = Annotated[Path | None, typer.Option(metavar="FILE", help="A Jinja template for the system prompt.")]
Instructions = Annotated[str | None, typer.Option(metavar="TEXT", help="A few sentences to add to the system prompt.")]
Language = Annotated[str | None, typer.Option(metavar="NAME", help="The stories' language, such as German.")]
Concurrency = Annotated[int | None, typer.Option(help="Requests under way at once; for `local`, the batch size.")]
BatchApi = Annotated[bool | None, typer.Option(help="Use OpenAI's Batch API: half the price, within a day.")]
MaxCost = Annotated[float | None, typer.Option(help="Stop before this store's spending, over all runs, passes this.")]

MODEL_HELP = "The server's name for the model, a Hugging Face name, or a checkpoint folder."
MODES = "draft|scenes|prose|raw"
MODE_HELP = "The model writes a whole draft, its own story by scenes, our story's passages, or the editor's file."


def given(inject: list[Path] | None, prompt: Path | None = None, **flags: Any) -> dict[str, Any]:
    """Give the flags that were set. A path among them is relative to the shell's folder, not the store's."""
    paths = [str(path.expanduser().resolve()) for path in inject] if inject else None
    flags |= {"inject": paths, "prompt": prompt and str(prompt.expanduser().resolve())}
    return {key: value for key, value in flags.items() if value is not None}
