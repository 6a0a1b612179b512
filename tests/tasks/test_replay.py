"""Every task's answer is worked out again on the plain interpreter, from the task's own fields."""

import copy
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

import narrative_assets as na
from narrative_assets.engine.reference import ReferenceGame, evaluate
from narrative_assets.evaluation.tasks import KINDS, tasks_of
from narrative_assets.evaluation.tasks.events import HIDDEN
from narrative_assets.evaluation.tasks.grounds import TOLD
from narrative_assets.generation import procedural
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import is_fact, scene_of

SPACE = ConfigSpace(SpaceSettings())
SEEDS = range(20)


@pytest.fixture(scope="module")
def made():
    """Each seed's world, with its tasks."""
    drafts = (procedural.write_draft(SPACE.config(seed, seed), seed, SPACE.catalogue) for seed in SEEDS)
    worlds = [na.load(draft_json(draft).encode()) for draft in drafts]
    return [(world, tasks_of(world, seed=seed, pairs=4)) for seed, world in zip(SEEDS, worlds, strict=True)]


def fork(game):
    other, state = copy.copy(game), game.state
    other.state = type(state)(dict(state.values), set(state.active), set(state.occurred))
    return other


def after(game, option):
    other = fork(game)
    return other, other.choose(next(each for each in game.open_options() if each.id == option))


def said(element, game):
    return " ".join(evaluate(element.text, game.state).split())


@dataclass
class Replay:
    """`games[n]` is the game before choice n, and the last is the game after them all."""

    games: list
    reactions: list

    @classmethod
    def of(cls, world, play):
        replay = cls([ReferenceGame(world)], [])
        for option in play:
            game, reaction = after(replay.games[-1], option)
            replay.games.append(game)
            replay.reactions.append(reaction)
        return replay

    def moves(self, who, first, last):
        """The changes to the holder's beliefs, on every axis, from before one scene to after another."""
        old, new = self.games[first - 1].state.values, self.games[last].state.values
        cells = [cell for cell in new if (cell[0], *cell[2:]) == tuple(who) and not is_fact(cell[1])]
        return [new[cell] - old[cell] for cell in cells if new[cell] != old[cell]]


def endings(game):
    if not game.open_options():
        return {game.encounter.id} if game.encounter else set()
    return set().union(*(endings(after(game, option.id)[0]) for option in game.open_options()))


def went(way, moves):
    return bool(moves) and all((move > 0) == (way == "better") for move in moves)


def is_right(task, replay, text, ref):
    """Whether one choice is true, by the plain interpreter. It also checks that the words belong to the `ref`."""
    now, world = replay.games[-1], replay.games[0].world
    names = {each.id: each.name for each in world.characters}
    options, scenes = {each.id: each for each in world.options()}, {each.id: each for each in world.encounters}
    match task.kind, ref:
        case "event", (reaction,):
            assert text == said(next(each for each in world.reactions() if each.id == reaction), now)
            return ("reaction", reaction) in now.state.occurred
        case "action", (option,):
            assert text == said(options[option], now)
            return ("option", option) in now.state.occurred
        case "witness", (person, scene):
            assert text == names[person] and f"scene {scene}?" in task.question
            return bool(replay.moves((person, "you"), int(scene), int(scene))) and text in blocks(task)[int(scene) - 1]
        case "belief", (way, holder, target, scene):
            assert text.startswith(f"{names[holder]} thinks {way} of ") and f"scene {scene} " in task.question
            return went(way, replay.moves((holder, target), int(scene), int(scene)))
        case "second_order_belief", (way, *who):
            assert text.startswith(names[who[0]]) and (" well of " in text) == (way == "better")
            return went(way, replay.moves(who, 1, len(task.play)))
        case "closed_option", (option,):
            assert options[option] in now.encounter.options and text.startswith(said(options[option], now))
            return options[option] not in now.open_options()
        case "counterfactual", (option, outcome):
            assert option != task.play[-1] and task.question.endswith(said(options[option], now))
            reaction = after(replay.games[-2], option)[1]
            assert (text == said(reaction, now)) == (scene_of(reaction.id) == outcome)
            return scene_of(reaction.id) == outcome
        case "reachable_ending", (ending,):
            assert text == said(scenes[ending], now)
            return ending in endings(now)
        case "best_move", (option, goal):
            told = [said(each, now) for each in world.encounters if scene_of(each.id) == goal]
            assert text == said(options[option], now) and told[-1] in task.question
            return goal in map(scene_of, endings(after(now, option)[0]))
        case "foreign_scene", (shown, scene):
            assert text == f"Scene {scene}" and blocks(task)[int(scene) - 1].split("\n")[1] == said(scenes[shown], now)
            return replay.games[int(scene) - 1].encounter.id != shown
    raise AssertionError(f"no check for {task.kind}")


def blocks(task):
    return task.story.split("\n\n")


@pytest.mark.parametrize("kind", KINDS)
def test_the_plain_interpreter_gives_the_same_answer(made, kind):
    asked = [(world, task) for world, tasks in made for task in tasks if task.kind == kind]
    assert len(asked) >= 4
    for world, task in asked:
        replay = Replay.of(world, task.play)
        choices = zip(task.letters, task.choices, task.refs, strict=True)
        assert [letter for letter, text, ref in choices if is_right(task, replay, text, ref)] == [task.answer], task


def test_the_story_is_the_play_but_for_the_one_line_that_the_question_is_about(made):
    for world, tasks in made:
        options = {each.id: each for each in world.options()}
        for task in tasks:
            replay, expected = Replay.of(world, task.play), []
            for number, game in enumerate(replay.games):
                expected += [f"Scene {number + 1}", said(game.encounter, game)]
                if number < len(task.play):
                    expected += [f"You choose: {said(options[task.play[number]], game)}"]
                    expected += [said(replay.reactions[number], game), ""]
            expected = expected[:-3] if task.kind == "counterfactual" else expected
            changed = [line for line, own in zip(task.story.split("\n"), expected, strict=True) if line != own]
            if task.kind == "foreign_scene":
                assert len(changed) == 1
            else:
                assert changed == [f"You choose: {HIDDEN}"] * (task.kind == "action")


def test_a_pair_differs_only_in_its_earlier_scenes_and_its_answer(made):
    for _, tasks in made:
        assert len({task.task_id for task in tasks}) == len(tasks)
        for one, other in zip(tasks[::2], tasks[1::2], strict=True):
            same = ("group", "kind", "difficulty", "question", "choices", "refs")
            assert [getattr(one, name) for name in same] == [getattr(other, name) for name in same]
            assert blocks(one)[-1] == blocks(other)[-1] and one.story != other.story
            assert {one.answer, other.answer} == {"A", "B"}
    tasks = [task for _, each in made for task in each]
    assert {task.difficulty for task in tasks} == {"easy", "medium", "hard"}
    # Neither the order of a pair nor the order of the choices gives anything away.
    assert 0.4 < Counter(task.answer for task in tasks[::2])["A"] / len(tasks[::2]) < 0.6
    assert {task.refs[0][0] for task in tasks if task.kind == "second_order_belief"} == {"better", "worse"}


def test_fewer_kinds_or_pairs_are_a_part_of_more_and_another_seed_gives_others(made):
    world, tasks = made[0]
    by_kind = defaultdict(list)
    for task in tasks:
        by_kind[task.kind].append(task)
    kinds = ["action", "foreign_scene"]
    assert tasks_of(world, kinds=kinds[::-1]) == [task for kind in kinds for task in by_kind[kind][:2]]
    assert tasks_of(world, seed=1, kinds=["action"]) != by_kind["action"][:2]


def test_the_planner_marks_a_told_change_by_its_size():
    """Belief tasks rest on this, since a stored world has no other sign of which changes its text tells."""
    sizes = defaultdict(set)
    for seed in range(5):
        plan = procedural.plan_story(SPACE.config(seed, seed), seed, SPACE.catalogue)
        for result in (result for node in plan.nodes for result in node.results):
            for cell, amount in result.changes.items():
                sizes[cell in result.untold].add(abs(amount))
    assert max(sizes[True]) < TOLD <= min(sizes[False])
