"""Seeded random plays of a world, written out for a model to read within a limit on their length."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from narrative_assets.engine.game import Game
from narrative_assets.storyworld.model import World

MAX_TURNS = 200
# A world with fewer different plays than were asked for is given up after this many repeats in a row.
_REPEATS = 20
# A turn has four lines, so the first turn and the last always fit.
_LINES_IN_THE_LIMIT = 10
_STOPS = {
    "ending": "[The story ends here.]",
    "stuck": "[The play stops here: no option is open.]",
    "exhausted": "[The play stops here: no scene is left.]",
    None: f"[The play has not ended after {MAX_TURNS} turns.]",
}
_GAP = "[Turns left out here: {}]"


class Transcript(NamedTuple):
    """One play as text. It is `shortened` if anything was cut to make it fit."""

    text: str
    shortened: bool


class Turn(NamedTuple):
    """What the player read in one turn."""

    scene: str
    options: tuple[str, ...]
    chosen: str
    outcome: str


def sample_transcripts(world: World, plays: int, seed: int, limit: int) -> list[Transcript]:
    """Play a world at random until there are `plays` different transcripts, each of at most `limit` characters.

    Asking for more plays keeps the first ones. The choices follow from the seed and the title, so an edited copy of a
    world is played as the original is, and the two can be compared.
    """
    chance, found, repeats = random.Random(f"{seed} {world.title!r}"), list[Transcript](), 0
    while len(found) < plays and repeats < _REPEATS:
        transcript = _fitted(_turns(world, chance), limit)
        repeats = repeats + 1 if transcript in found else 0
        if not repeats:
            found.append(transcript)
    return found


def one_line(text: str) -> str:
    """Keep text from starting a line of the prompt, and from spelling a chat template's `<|markers|>`."""
    return " ".join(text.replace("<|", "< |").split())


def clipped(line: str, width: int) -> str:
    """Cut a line to at most `width` characters, and mark the cut."""
    return line if len(line) <= width else f"{line[: width - 4]} […]"


def random_turns(game: Game, chance: random.Random) -> Iterator[Turn]:
    """Play on at random until the game stops, or for MAX_TURNS."""
    for _ in range(MAX_TURNS):
        if game.stopped:
            return
        labels = {option: game.option_text(option) for option in game.open_options}
        scene, chosen = game.text, chance.choice(list(labels))
        yield Turn(scene, tuple(labels.values()), labels[chosen], game.choose(chosen).text)


def _turns(world: World, chance: random.Random) -> list[list[str]]:
    game = Game(world)
    turns = [
        _lines(SCENE=turn.scene, OPTIONS=" / ".join(turn.options), CHOSEN=turn.chosen, OUTCOME=turn.outcome)
        for turn in random_turns(game, chance)
    ]
    return [*turns, [*_lines(SCENE=game.text), _STOPS[game.stopped]]]


def _lines(**texts: str) -> list[str]:
    return [f"{label}: {one_line(text)}" for label, text in texts.items() if text.strip()]


def _fitted(turns: list[list[str]], limit: int) -> Transcript:
    """If the play is too long, clip its long lines, and then drop turns from its middle."""
    whole = "\n\n".join("\n".join(turn) for turn in turns)
    if len(whole) <= limit:
        return Transcript(whole, False)
    blocks = ["\n".join(clipped(line, limit // _LINES_IN_THE_LIMIT) for line in turn) for turn in turns]
    text, kept = "\n\n".join(blocks), len(blocks)
    while len(text) > limit:
        kept -= 1
        start, end = blocks[: (kept + 1) // 2], blocks[len(blocks) - kept // 2 :]
        text = "\n\n".join([*start, _GAP.format(len(blocks) - kept), *end])
    return Transcript(text, True)
