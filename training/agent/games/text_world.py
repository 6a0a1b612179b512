"""TextWorld's four challenges: their levels, building and caching their games, and playing them."""

import hashlib
import importlib.metadata
import re
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from msgspec.structs import replace

from narrative_assets.errors import NarrativeError
from training.agent.games.interface import IMPOSSIBLE, View
from training.checkpoints import atomic_folder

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
# The prompt with the status line, and what follows the last move.
_CLUTTER = re.compile(r"\n>.*|\*\*\* The End.*|You scored \d+ out of.*", re.DOTALL)
_MOST_REMEMBERED = 2000


def build_game(cache: Path, challenge: str, level: str, split: str, number: int) -> Path:
    """Return a game's file. It is built unless the cache has it, and whoever else is building it is waited for."""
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
                with atomic_folder(folder) as temporary:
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


class TextWorldGame:
    """A TextWorld game. A move takes some 15 ms and is deterministic, so each line of play is run once."""

    def __init__(self, path: Path, kind: str, level: str) -> None:
        self.name = self.family = f"{kind}/{level}/{path.parent.name}"
        self.kind, self.level, self._path = kind, level, path
        self._seen: dict[tuple[str, ...], View] = {}
        self._moves: tuple[str, ...] = ()

    def reset(self) -> View:
        """Start an episode."""
        self._moves = ()
        if len(self._seen) > _MOST_REMEMBERED:
            self._seen.clear()
        return self._view()

    def step(self, command: str) -> View:
        """Execute a command, if it is a possible one."""
        # Only possible commands reach the interpreter, which would take `save` or `script` as leave to write files.
        if (known := self._view().matching(command)) is None:
            return replace(self._view(), feedback=IMPOSSIBLE)
        self._moves += (known,)
        return self._view()

    def walkthrough(self) -> tuple[str, ...]:
        """Return TextWorld's walkthrough, in the words of the possible commands."""
        interpreter = _interpreter(self._path)
        commands = interpreter.after(())["extra.walkthrough"]
        self.reset()
        taken: list[str] = []
        for command in commands:
            # Its walkthroughs have `take knife` where the possible command is `take knife from table`, and the reverse.
            possible = self._view().commands
            alike = [each for each in possible if each.split(" from ")[0] == command.split(" from ")[0]]
            taken += [command] if command in possible else alike[:1]
            if alike:
                self.step(taken[-1])
        return tuple(taken)

    def _view(self) -> View:
        if self._moves not in self._seen:
            state = _interpreter(self._path).after(self._moves)
            done = bool(state["won"] or state["lost"])
            self._seen[self._moves] = View(
                _tidy(state["objective"]),
                _tidy(state["description"]),
                _tidy(state["inventory"]),
                _tidy(state["feedback"]) if self._moves else "",
                () if done else tuple(state["admissible_commands"]),
                max(0.0, state["score"] / state["max_score"]),
                done,
                bool(state["won"]),
            )
        return self._seen[self._moves]


class _Interpreter:
    def __init__(self, path: Path) -> None:
        import textworld

        facts = ("admissible_commands", "description", "inventory", "objective", "won", "lost", "score", "max_score")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Game .* is not fully supported")
            wanted = textworld.EnvInfos(**dict.fromkeys(facts, True), extras=["walkthrough"])
            self._game = textworld.start(str(path), wanted)
        self._moves: tuple[str, ...] = ()
        self._state = self._game.reset()

    def after(self, moves: tuple[str, ...]) -> Any:
        if moves[: len(self._moves)] != self._moves:
            self._state, self._moves = self._game.reset(), ()
        for move in moves[len(self._moves) :]:
            self._state = self._game.step(move)[0]
        self._moves = moves
        return self._state


_interpreter = lru_cache(maxsize=128)(_Interpreter)


def _tidy(text: str | None) -> str:
    return "\n".join(filter(None, map(str.strip, _CLUTTER.sub("", text or "").splitlines())))
