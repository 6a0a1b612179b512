"""Questions on who knows and believes what. They are asked only of the planner's worlds."""

from collections.abc import Iterator, Mapping

from narrative_assets.evaluation.tasks.candidate import Answer, Candidate
from narrative_assets.evaluation.tasks.grounds import TOLD, is_planned, names, one_way
from narrative_assets.evaluation.tasks.positions import PlayTree, Position, Turn
from narrative_assets.storyworld.model import Character

_OBJECTS = {"she": "her", "he": "him"}


def witnesses(tree: PlayTree) -> Iterator[Candidate]:
    """Ask which of two people knows of a scene at first hand."""
    player, cast = _cast(tree)
    for position, index, turn in _turns(tree) if cast else ():
        seen = [each.who[0] for each in turn.changes if each.who[1:] == (player,) and 0 < abs(each.amount) < TOLD]
        question = f"Who knows at first hand what went on in scene {index + 1}?"
        for one in (cast[name] for name in dict.fromkeys(seen) if names(turn.outcome, cast[name].name)):
            for other in cast.values():
                if not any(names(text, other.name) for text in (turn.scene, turn.choice, turn.outcome)):
                    right, wrong = (Answer(each.name, (each.id, str(index + 1))) for each in (one, other))
                    yield Candidate(position, question, right, wrong, index)


def first_order(tree: PlayTree) -> Iterator[Candidate]:
    """Ask whether a scene leaves somebody thinking better or worse of another."""
    player, cast = _cast(tree)
    for position, index, turn in _turns(tree) if cast else ():
        for who in _told(turn, 2, cast):
            if one_way(amounts := [each.amount for each in turn.changes if each.who == who]):
                holder, target = cast[who[0]].name, "you" if who[1] == player else cast[who[1]].name
                better, worse = (
                    Answer(f"{holder} thinks {way} of {target} than before.", (way, *who, str(index + 1)))
                    for way in ("better", "worse")
                )
                question = f"How does what you did in scene {index + 1} change {holder}'s opinion of {target}?"
                yield Candidate(position, question, *((better, worse) if amounts[0] > 0 else (worse, better)), index)


def second_order(tree: PlayTree) -> Iterator[Candidate]:
    """Ask what somebody has come to believe that another thinks."""
    player, cast = _cast(tree)
    for position, who, index, rose in _standing_beliefs(tree, cast):
        holder = cast[who[0]]
        thinks = "you think" if who[1] == player else f"{cast[who[1]].name} thinks"
        target = "you" if who[2] == player else cast[who[2]].name
        if who[:2] == (who[2], player):
            target = _OBJECTS.get(holder.pronoun, target)
        better, worse = (
            Answer(f"{holder.name} believes that {thinks} {word} of {target}.", (way, *who))
            for word, way in (("well", "better"), ("poorly", "worse"))
        )
        question = f"After your choices so far, what does {holder.name} believe that {thinks} of {target}?"
        yield Candidate(position, question, *((better, worse) if rose else (worse, better)), index)


def _cast(tree: PlayTree) -> tuple[str, Mapping[str, Character]]:
    """Give the player's id, and the others by id. There are none to ask about in a world that was not planned."""
    if not is_planned(tree.world):
        return "", {}
    player, *others = tree.world.characters
    return player.id, {each.id: each for each in others}


def _turns(tree: PlayTree) -> Iterator[tuple[Position, int, Turn]]:
    """Yield each turn of each unfinished play. An ending often sums up what people think, so none is shown."""
    for position in tree.sampled:
        for index, turn in enumerate(() if position.ending else position.turns):
            yield position, index, turn


def _told(turn: Turn, people: int, cast: Mapping[str, Character]) -> list[tuple[str, ...]]:
    """List the beliefs whose change an outcome tells of, with everybody concerned named. `people` counts those."""
    moved = dict.fromkeys(each.who for each in turn.changes if len(each.who) == people and abs(each.amount) >= TOLD)
    return [who for who in moved if who[0] in cast and all(names(turn.outcome, cast[n].name) for n in who if n in cast)]


def _standing_beliefs(
    tree: PlayTree, cast: Mapping[str, Character]
) -> Iterator[tuple[Position, tuple[str, ...], int, bool]]:
    """Yield the second-order beliefs that a play has moved one way only, with the turn and whether they rose.

    No later choice or outcome names the holder, so that nothing which the reader saw afterwards can undo it.
    """
    for position, index, turn in _turns(tree) if cast else ():
        for who in _told(turn, 3, cast):
            amounts = [each.amount for past in position.turns for each in past.changes if each.who == who]
            later = (text for each in position.turns[index + 1 :] for text in (each.choice, each.outcome))
            if one_way(amounts) and not any(names(text, cast[who[0]].name) for text in later):
                yield position, who, index, amounts[0] > 0
