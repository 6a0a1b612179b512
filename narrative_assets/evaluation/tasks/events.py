"""Questions on what happened: an outcome, the choice behind it, and a scene that belongs to another branch."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from narrative_assets.evaluation.tasks.candidate import Answer, Candidate
from narrative_assets.evaluation.tasks.grounds import is_errand, recalled_facts
from narrative_assets.evaluation.tasks.positions import PlayTree, Position, Route, Turn
from narrative_assets.storyworld.model import scene_of

HIDDEN = "(not shown)"


def events(tree: PlayTree) -> Iterator[Candidate]:
    """Ask which of two outcomes of one scene came about."""
    for position, index, other in _roads_not_taken(tree):
        if all(other.outcome not in turn.outcome for turn in position.turns):
            right, wrong = (Answer(each.outcome, (each.reaction.id,)) for each in (position.turns[index], other))
            yield Candidate(position, "Which of these has happened?", right, wrong, index)


def actions(tree: PlayTree) -> Iterator[Candidate]:
    """Leave one choice out of the story, and ask which of two it was."""
    for position, index, other in _roads_not_taken(tree):
        turns = position.turns
        shown = replace(position, turns=(*turns[:index], turns[index]._replace(choice=HIDDEN), *turns[index + 1 :]))
        right, wrong = (Answer(each.choice, (each.option.id,)) for each in (turns[index], other))
        question = f"Your choice in scene {index + 1} is not shown. To judge by what followed, what did you choose?"
        yield Candidate(shown, question, right, wrong, index)


def foreign_scenes(tree: PlayTree) -> Iterator[Candidate]:
    """Swap one of two scenes for a variant that recalls something which did not happen in this play, and ask which."""
    recalled = recalled_facts(tree.world)
    variants: dict[str, dict[str, str]] = defaultdict(dict)
    for position in tree.sampled:
        if position.encounter and position.encounter.id in recalled:
            variants[scene_of(position.encounter.id)][position.encounter.id] = position.scene

    def true_one(at: Position) -> list[tuple[str, str]]:
        name = at.encounter.id if at.encounter else ""
        return [(name, at.scene)] if name in recalled and recalled[name] <= at.facts.keys() else []

    def false_ones(at: Position) -> list[tuple[str, str]]:
        others = variants.get(scene_of(at.encounter.id), {}) if at.encounter else {}
        return [each for each in others.items() if each[1] != at.scene and not recalled[each[0]] <= at.facts.keys()]

    for last in tree.sampled:
        for index, turn in enumerate(last.turns):
            earlier = tree.at(last.route[:index])
            swaps = [(a, b, False) for a in true_one(earlier) for b in false_ones(last)]
            swaps += [(a, b, True) for a in false_ones(earlier) for b in true_one(last)]
            for (first, first_text), (second, second_text), is_first in swaps:
                turns = (*last.turns[:index], turn._replace(scene=first_text), *last.turns[index + 1 :])
                numbered = ((index + 1, first), (len(turns) + 1, second))
                one, other = (Answer(f"Scene {number}", (name, str(number))) for number, name in numbered)
                yield Candidate(
                    replace(last, turns=turns, scene=second_text),
                    "One scene was taken from another play of this story, and refers to something that did not happen"
                    " in this one. Which?",
                    *((one, other) if is_first else (other, one)),
                    min(last.facts[cell] for cell in recalled[second if is_first else first] & last.facts.keys()),
                )


def _roads_not_taken(tree: PlayTree) -> Iterator[tuple[Position, int, Turn]]:
    """Yield each position with each of its turns, and with the turn that another open option would have made of it."""
    others: dict[Route, list[tuple[int, Turn]]] = {(): []}
    for position in tree.sampled[1:]:
        before, turn = tree.at(position.route[:-1]), position.turns[-1]
        is_told = turn.outcome and not is_errand(tree.world, turn.option)
        siblings = [tree.after(before, option).turns[-1] for option in before.open] if is_told else []
        distinct = [each for each in siblings if each.outcome not in ("", turn.outcome) and each.choice != turn.choice]
        others[position.route] = [*others[before.route], *((len(before.turns), each) for each in distinct)]
        if not position.ending:
            for index, other in others[position.route]:
                yield position, index, other
