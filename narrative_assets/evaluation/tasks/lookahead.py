"""Questions on what can or could follow: closed options, other choices, endings and the way to them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import permutations

from narrative_assets.evaluation.tasks.candidate import Answer, Candidate
from narrative_assets.evaluation.tasks.grounds import (
    cells_of,
    deciding_cells,
    gate_cells,
    grounds_for,
    is_errand,
    recalled_facts,
)
from narrative_assets.evaluation.tasks.positions import PlayTree, Position, Route
from narrative_assets.evaluation.transcripts import one_line
from narrative_assets.storyworld.model import Option, World, is_fact, scene_of
from narrative_assets.storyworld.scripts import Cell, Text, plain_text

# A question on reachable endings is asked at most this many choices before an ending, and one on moves a choice later.
_HORIZON = 3


def closed_options(tree: PlayTree) -> Iterator[Candidate]:
    """Ask which of two options of the last scene is closed. Each depends on an earlier event."""
    gated = {option.id: cells for option in tree.world.options() if (cells := gate_cells(option))}
    choices = {option.id: _described(tree.world, option) for option in tree.world.options() if option.id in gated}
    for position in tree.sampled:
        options = [each.id for each in position.encounter.options if choices.get(each.id)] if position.encounter else []
        shown = {name: each for name in options if (each := grounds_for(tree.world, position, gated[name]))}
        question = (
            f"Each of these options in scene {len(position.turns) + 1} depends on what has happened so far, and one of"
            " them is closed to you. Which is closed?"
        )
        for opened, closed in permutations(shown, 2):
            if opened in position.open and closed not in position.open:
                right, wrong = (Answer(choices[name], (name,)) for name in (closed, opened))
                yield Candidate(position, question, right, wrong, shown[opened].turn)


def counterfactuals(tree: PlayTree) -> Iterator[Candidate]:
    """Ask which of its two outcomes an option that was not taken would have had."""
    asked = [(*each, tree.after(each[0], each[1].id).turns[-1]) for each in _gambles(tree)]
    outcomes: dict[str, dict[str, str]] = defaultdict(dict)
    for _, option, _, turn in asked:
        outcomes[option.id].setdefault(turn.outcome, scene_of(turn.reaction.id))
    for position, option, evidence, turn in asked:
        right = Answer(turn.outcome, (option.id, scene_of(turn.reaction.id)))
        number = len(position.turns) + 1
        question = f"What would have followed in scene {number}, had you chosen this instead?\n\n{turn.choice}"
        for taken in position.open:
            shown = replace(tree.after(position, taken), scene="")
            for text, name in outcomes[option.id].items():
                if taken != option.id and name != right.ref[1] and text and right.text:
                    yield Candidate(shown, question, right, Answer(text, (option.id, name)), evidence)


def reachable_endings(tree: PlayTree) -> Iterator[Candidate]:
    """Ask which of two endings can still be reached. Each recalls an event, and only one of those has happened."""
    recalled, choices = recalled_facts(tree.world), dict[str, Answer]()
    reached: dict[Route, dict[str, None]] = defaultdict(dict)
    for last in tree.sampled:
        if last.ending and last.ending.id in recalled and recalled[last.ending.id] <= last.facts.keys():
            choices[last.ending.id] = Answer(last.scene, (last.ending.id,))
            for back in range(1, min(_HORIZON, len(last.route)) + 1):
                reached[last.route[:-back]][last.ending.id] = None
    question = "Only one of these two endings can still come about, exactly as it is told. Which?"
    for route, endings in reached.items():
        position = tree.at(route)
        for right in (name for name in endings if recalled[name] <= position.facts.keys()):
            evidence = min(position.facts[cell] for cell in recalled[right])
            for wrong in (name for name in choices if not recalled[name] <= position.facts.keys()):
                is_lost = partial(_is_foreclosed, tree, position, wrong, recalled[wrong])
                yield Candidate(position, question, choices[right], choices[wrong], evidence, is_lost)


def best_moves(tree: PlayTree) -> Iterator[Candidate]:
    """Ask which of two moves keeps an ending within reach, where that turns on whether one of them will come off."""
    plain = {scene_of(each.id): each for each in tree.world.encounters if not each.options}
    near = {last.route[:-back] for last in tree.sampled if last.ending for back in range(1, _HORIZON)}
    for position, option, evidence in _gambles(tree):
        if position.route not in near or (futures := tree.futures(position)) is None:
            continue
        depth, leads = len(position.route), defaultdict(set)
        for last in futures:
            if last.ending:
                leads[scene_of(last.ending.id)].add(last.route[depth])
        tried = tree.after(position, option.id)
        comes_off = scene_of(tried.turns[-1].reaction.id) == scene_of(option.reactions[0].id)
        for goal, moves in leads.items():
            gate = cells_of(plain[goal].acceptability)
            if (option.id in moves) != comes_off or not all(is_fact(cell[1]) for cell in gate):
                continue
            question = (
                f"You want the story to end as follows.\n\n{one_line(plain_text(plain[goal].text))}\n\n"
                f"Only one of these two moves in scene {depth + 1} can lead there. Which?"
            )
            for other in (each for each in position.open if (each in moves) != comes_off):
                gamble, safe = (Answer(position.open[each], (each, goal)) for each in (option.id, other))
                yield Candidate(position, question, *((gamble, safe) if comes_off else (safe, gamble)), evidence)


def _described(world: World, option: Option) -> str:
    """Word a gated option, or give "" if it has no fixed words. What an errand needs shows only in its scene."""
    text = one_line(option.text.value) if isinstance(option.text, Text) else ""
    if not text or not is_errand(world, option):
        return text
    scenes = [each.text for each in world.encounters if each.id == option.reactions[-1].consequence]
    return f"{text} It leads to this scene: {one_line(plain_text(scenes[0]))}" if scenes else ""


def _gambles(tree: PlayTree) -> Iterator[tuple[Position, Option, int | None]]:
    """Yield the open options whose outcome turns on something that the play shows, with the turn that shows it."""
    deciding = {option.id: deciding_cells(option) for option in tree.world.options()}
    for position in tree.sampled:
        for option in position.encounter.options if position.encounter else ():
            if option.id in position.open and (grounds := grounds_for(tree.world, position, deciding[option.id])):
                yield position, option, grounds.turn


def _is_foreclosed(tree: PlayTree, position: Position, ending: str, facts: frozenset[Cell]) -> bool:
    """Say whether no play from here reaches an ending, or so much as brings about the facts that it recalls."""
    futures = tree.futures(position)
    return futures is not None and not any(
        facts <= each.facts.keys() or (each.ending and each.ending.id == ending) for each in futures
    )
