"""Makes the tasks of a world, in pairs whose answers are opposite."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from random import Random
from typing import TypeAlias

from narrative_assets.errors import NarrativeError, require_one_of
from narrative_assets.evaluation.tasks import beliefs, events, lookahead
from narrative_assets.evaluation.tasks.candidate import Answer, Candidate
from narrative_assets.evaluation.tasks.positions import PlayTree, story
from narrative_assets.evaluation.tasks.task import Difficulty, Task
from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.model import World, content_id

Pair: TypeAlias = tuple[Candidate, Candidate]

KINDS: Mapping[str, Callable[[PlayTree], Iterable[Candidate]]] = {
    "event": events.events,
    "action": events.actions,
    "witness": beliefs.witnesses,
    "belief": beliefs.first_order,
    "second_order_belief": beliefs.second_order,
    "closed_option": lookahead.closed_options,
    "counterfactual": lookahead.counterfactuals,
    "reachable_ending": lookahead.reachable_endings,
    "best_move": lookahead.best_moves,
    "foreign_scene": events.foreign_scenes,
}


def tasks_of(
    world: World,
    world_id: str | None = None,
    split: str | None = None,
    seed: int = 0,
    *,
    kinds: Collection[str] = (),
    pairs: int = 1,
) -> list[Task]:
    """Make at most `pairs` pairs of tasks of each of these kinds, or of every kind. The tasks of a pair are adjacent.

    A kind's tasks do not depend on the other kinds asked for, and asking for more pairs keeps the first ones.
    """
    if not isinstance(world, World):
        raise NarrativeError(f"`tasks_of` takes a world from `na.load` or `store.world`, not {quoted(world)}.")
    check_request(kinds, pairs)
    world_id = world_id or world.id
    tree, tasks = PlayTree(world, Random(f"{seed} {world_id}")), []
    for kind in (kind for kind in KINDS if kind in kinds or not kinds):
        chance = Random(f"{seed} {world_id} {kind}")
        for _, pair in zip(range(pairs), _pairs(KINDS[kind](tree), chance), strict=False):
            tasks += _tasks(pair, world_id, split, kind, chance)
    return tasks


def check_request(kinds: Collection[str], pairs: int) -> None:
    """Raise NarrativeError unless these are kinds of task and a number of pairs."""
    if isinstance(kinds, str) or not isinstance(kinds, Collection):
        raise NarrativeError(f"`kinds` is a list of names, such as ['event'], not {quoted(kinds)}.")
    for kind in kinds:
        require_one_of("kind of task", kind, KINDS)
    if not isinstance(pairs, int) or isinstance(pairs, bool) or pairs < 1:
        raise NarrativeError(f"`pairs` must be a whole number of 1 or more, not {quoted(pairs)}.")


def _pairs(candidates: Iterable[Candidate], chance: Random) -> Iterator[Pair]:
    """Match candidates that have opposite answers, and show the reader nothing different but the earlier scenes."""
    groups: dict[object, dict[Answer, list[Candidate]]] = defaultdict(lambda: defaultdict(list))
    for each in candidates:
        if each.right.text != each.wrong.text:
            turns, scene = each.position.turns, each.position.scene
            last = scene or tuple((turn.scene, turn.choice, turn.outcome) for turn in turns[-1:])
            groups[each.question, frozenset((each.right, each.wrong)), last, len(turns)][each.right].append(each)
    levels: dict[Difficulty, list[Pair]] = defaultdict(list)
    for one, other in (group.values() for group in groups.values() if len(group) == 2):
        pair = chance.choice(one), chance.choice(other)
        levels[_difficulty(pair)].append(pair)
    # The levels take turns, or the easy pairs, which are the most, would crowd out the rest.
    queues = [chance.sample(level, len(level)) for level in chance.sample(list(levels.values()), len(levels))]
    asked = set()
    for pair in filter(None, chain.from_iterable(zip_longest(*queues))):
        subject = (pair[0].question, frozenset(each.right.text for each in pair))
        if subject not in asked and _story(pair[0]) != _story(pair[1]) and all(each.holds() for each in pair):
            asked.add(subject)
            yield pair


def _tasks(pair: Pair, world_id: str, split: str | None, kind: str, chance: Random) -> list[Task]:
    choices = chance.sample([each.right for each in pair], 2)
    group = content_id(
        repr((world_id, kind, pair[0].question, choices, [each.position.route for each in pair])).encode()
    )
    return [
        Task(
            task_id=f"{group}-{number}",
            group=group,
            world_id=world_id,
            split=split,
            kind=kind,
            difficulty=_difficulty(pair),
            story=_story(each),
            question=each.question,
            choices=tuple(choice.text for choice in choices),
            answer="AB"[choices.index(each.right)],
            play=each.position.route,
            refs=tuple(choice.ref for choice in choices),
        )
        for number, each in enumerate(chance.sample(pair, 2), 1)
    ]


def _story(candidate: Candidate) -> str:
    return story(candidate.position.turns, candidate.position.scene)


def _difficulty(pair: Pair) -> Difficulty:
    """Rate a pair by how many scenes back its grounds lie. Both tasks share it, so it says nothing of the answer."""
    back = len(pair[0].position.turns) - min((each.evidence for each in pair if each.evidence is not None), default=0)
    return "easy" if back <= 2 else "medium" if back <= 4 else "hard"
