"""TextWorld's four challenges: their levels, and the building and caching of their games."""

import hashlib
import importlib.metadata
from pathlib import Path

from filelock import FileLock

from narrative_assets.errors import NarrativeError
from training.checkpoints import whole_folder

# The options of `tw-make`, from the easiest level to the hardest.
LEVELS = {
    "cooking": {
        "starter": "--recipe 1 --take 1 --go 1",
        "easy": "--recipe 1 --take 1 --go 1 --cook --cut",
        "hard": "--recipe 2 --take 2 --go 6 --cook --cut --open",
    },
    "simple": {"easy": "--rewards dense --goal detailed"},
    "coin_collector": {"easy": "--level 5"},
    "treasure_hunter": {"easy": "--level 5"},
}
# Where a challenge keeps some foods and recipes for held-out games, those games ask for them.
_HELD_OUT = {"cooking": {"train": "--split train", "test": "--split test"}, "simple": {"test": "--test"}}
_FIRST_SEED = {"train": 0, "test": 2_000_000_000}
_TRIES = 10
_GAME_FILE = "game.z8"


def built_game(cache: Path, challenge: str, level: str, split: str, number: int) -> Path:
    """The game's file. It is built unless the cache has it, and whoever else is building it is waited for."""
    options = f"{LEVELS[challenge][level]} {_HELD_OUT.get(challenge, {}).get(split, '')}".split()
    key = hashlib.sha256(" ".join([importlib.metadata.version("textworld"), *options]).encode()).hexdigest()[:8]
    folder = cache / f"{challenge}-{key}" / f"{split}-{number}"
    if not folder.is_dir():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise NarrativeError(f"Cannot keep games in {cache}: {error.strerror}.") from error
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not folder.is_dir():
                with whole_folder(folder) as temporary:
                    _build(temporary / _GAME_FILE, challenge, options, _FIRST_SEED[split] + number * _TRIES)
    return folder / _GAME_FILE


def _build(path: Path, challenge: str, options: list[str], first_seed: int) -> None:
    import textworld.challenges
    from textworld.generator import CouldNotCompileGameError, QuestGenerationError, compile_game

    _, make, parser = textworld.challenges.CHALLENGES[f"tw-{challenge}"]
    for seed in range(first_seed, first_seed + _TRIES):
        recipe = textworld.GameOptions()
        recipe.seeds, recipe.path = seed, str(path)
        try:
            compile_game(make(vars(parser().parse_args(options)), recipe), recipe)
        except QuestGenerationError:
            # Some maps have no room for a quest of the length that the level asks for.
            continue
        except (CouldNotCompileGameError, OSError) as error:
            raise NarrativeError(f"TextWorld cannot compile a {challenge} game here: {error}") from error
        path.with_suffix(".ni").unlink()
        return
    raise NarrativeError(f"TextWorld found no {challenge} game with {' '.join(options)} in {_TRIES} tries.")
