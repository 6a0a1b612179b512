"""A question or a play as a conversation that ends in a row of `bench_results`, with its controls."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from narrative_assets.evaluation.bench.sample import Goal
from narrative_assets.evaluation.play.chat import MAX_TURNS, TRIES, ChatPlay
from narrative_assets.evaluation.play.env import StoryEnv
from narrative_assets.evaluation.tasks import Task, messages, parse_answer, score
from narrative_assets.llm.types import Messages, turn, without_thoughts
from narrative_assets.reading import load

PLAY = "play"
# The fixed answers of a player: always the option in one of these places, or the last if there are fewer.
_PLACES = (0, 1, 2, 3, -1)

Row: TypeAlias = dict[str, Any]


class Said(NamedTuple):
    """A model's reply, with the status and the error that its request ended in."""

    text: str
    status: str = "ok"
    error: str | None = None


# It yields each chat to send, is sent the reply, and returns the model's columns.
Conversation: TypeAlias = Generator[Messages, Said, Row]


class Trial(NamedTuple):
    """One item of a run. `columns` do not depend on the model, and `start` begins its conversation."""

    columns: Row
    start: Callable[[], Conversation]


def question_trials(tasks: Sequence[Task]) -> list[Trial]:
    """Make a trial of each task."""
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for task in tasks:
        answers[task.kind][task.answer] += 1
    return [
        Trial(
            {
                "kind": task.kind,
                "item": task.task_id,
                "world_id": task.world_id,
                "difficulty": task.difficulty,
                "expected": task.answer,
                "random": 1 / len(task.choices),
                "majority": score(task, answers[task.kind].most_common(1)[0][0]),
                "oracle": score(task, task.answer),
            },
            partial(_ask, task),
        )
        for task in tasks
    ]


def play_trials(goals: Sequence[Goal]) -> list[Trial]:
    """Make a trial of each goal. The oracle and the fixed answers play it in the same environment."""
    controls = [_controls(goal) for goal in goals]
    best = max(_PLACES, key=lambda place: sum(fixed[place] for _, fixed in controls))
    return [
        Trial(
            {
                "kind": PLAY,
                "item": goal.name,
                "world_id": goal.world.world_id,
                "expected": goal.ending,
                "random": goal.chance.random,
                "majority": fixed[best],
                "oracle": oracle,
            },
            partial(_play, goal),
        )
        for goal, (oracle, fixed) in zip(goals, controls, strict=True)
    ]


def _ask(task: Task) -> Conversation:
    said = yield messages(task)
    answer = parse_answer(task, said.text)
    status = {"status": "ok"} if answer else _unread(said, "the reply names none of the choices")
    return status | {"answer": answer, "score": score(task, said.text)}


def _play(goal: Goal) -> Conversation:
    play, chat = ChatPlay(load(goal.world.document), goal.ending), []
    while play.message is not None:
        chat.append(turn("user", play.message))
        said = yield list(chat)
        # Chat templates drop earlier reasoning too, and some servers refuse an empty message.
        chat.append(turn("assistant", without_thoughts(said.text) or "…"))
        play.answer(said.text)
    status = _unread(said, f"{TRIES} replies in a row name no option") if play.gave_up else {"status": "ok"}
    return status | {
        "answer": play.info["ending"],
        "score": float(play.info["is_success"]),
        "moves": [move.option for move in play.moves],
        "regrets": [move.regret for move in play.moves],
        "odds_regrets": [move.odds_regret for move in play.moves],
        "exact": goal.chance.exact and all(move.exact for move in play.moves),
    }


def _unread(said: Said, why: str) -> Row:
    return {"status": "unparsed", "error": why} if said.status == "ok" else {"status": said.status, "error": said.error}


def _controls(goal: Goal) -> tuple[float, dict[int, float]]:
    """Give the reward of following the witness, and that of each fixed answer."""
    env = StoryEnv(load(goal.world.document), goal.ending, max_turns=MAX_TURNS, regret=False)

    def reward_of(choose: Callable[[list[str]], int]) -> float:
        info, over, reward = env.reset()[1], False, 0.0
        while not over:
            _, reward, terminated, truncated, info = env.step(choose(info["options"]))
            over = terminated or truncated
        return reward

    witness = iter(goal.chance.witness or ())
    fixed = {place: reward_of(partial(_at, place)) for place in _PLACES}
    return reward_of(lambda options: options.index(next(witness))), fixed


def _at(place: int, options: list[str]) -> int:
    return min(place, len(options) - 1) % len(options)
