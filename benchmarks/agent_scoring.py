"""The agent's scoring and its speed-ups, with SmolLM2-135M-Instruct on real steps of held-out cooking games.

A true prediction says in other words than the game's what the command does. A wrong one says that of another command
of the same game. Times are CPU seconds.
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from narrative_assets.store.table_store import TableStore
from training import language_models
from training.agent import factory
from training.agent.games.envs import load_envs
from training.agent.memory import TextIndex
from training.agent.policies.local import LocalPolicy
from training.agent.scoring.model_scorer import ModelScorer
from training.agent.scoring.vrcli import improvements, scorer_inputs
from training.agent.settings import PRESETS, Games
from training.agent.turns import Turn, format_situation
from training.state import set_up

SPEED_BAR, AGREEMENT_BAR, RANKING_BAR = 3.0, 0.001, 0.8
STEPS, TIMED_STEPS, ALTERNATIVES, MEMORIES = 40, 2, 8, 20_000
_PREDICTIONS = {
    "take": "I will pick up the {}.",
    "drop": "I will put down the {}.",
    "cook": "The {} will get cooked.",
    "chop": "The {} will be cut up.",
    "slice": "The {} will be cut up.",
    "dice": "The {} will be cut up.",
    "eat": "I will eat the {}.",
    "prepare": "I will be holding the finished {}.",
    "examine": "I will read the recipe in the {}.",
    "inventory": "I will see what I am carrying.",
}


def prediction(command: str) -> str:
    verb, _, rest = command.partition(" ")
    return _PREDICTIONS[verb].format(rest.split(" from ")[0].split(" with ")[0])


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def real_steps() -> list[tuple[Turn, list[str]]]:
    """Each step of the walkthroughs, with the wrong predictions that its game offers."""
    games = Games(storyworld=0, simple=0, coin_collector=0, treasure_hunter=0, held_out_games=3)
    settings, steps = replace(PRESETS["cpu"], games=games), []
    with tempfile.TemporaryDirectory() as folder:
        for game in load_envs(TableStore.create(Path(folder)), games, held_out=True)["cooking"]["easy"]:
            turns = factory.baselines(settings)["oracle"].play(game, training=False).turns
            said = dict.fromkeys(prediction(turn.command) for turn in turns)
            steps += [(turn, [each for each in said if each != prediction(turn.command)]) for turn in turns]
    return random.sample(steps, STEPS)


def memory_speed(steps: list[tuple[Turn, list[str]]]) -> None:
    words = sorted({word for turn, _ in steps for word in format_situation(turn.situation).split()})
    topics = [random.sample(words, 20) for _ in range(300)]
    texts = [" ".join(random.sample(random.choice(topics), 10)) for _ in range(MEMORIES + 200)]
    found, times = [], []
    for may_partition in (False, True):
        index = TextIndex(may_partition)
        for text in texts[:MEMORIES]:
            index.add(text)
        nearest, seconds = timed(lambda index=index: [index.nearest(query, 4) for query in texts[MEMORIES:]])
        found.append(nearest)
        times.append(seconds)
    recall = fmean(len({*flat} & {*ivf}) / 4 for flat, ivf in zip(*found, strict=True))
    print(f"IVF among {MEMORIES:,} made-up notes: {times[0] / times[1]:.1f} times as fast as flat, recall {recall:.2f}")


def main() -> int:
    settings = PRESETS["cpu"]
    model, steps = language_models.load(settings.policy.model, set_up(settings)), real_steps()
    batched, plain = (ModelScorer(settings.policy.model, model, way) for way in (True, False))

    def scene(turn: Turn, predictions: list[str]) -> tuple[str, str, list[str], str]:
        return format_situation(turn.situation), turn.command, [prediction(turn.command), *predictions], turn.outcome

    asked = [scorer_inputs(*scene(turn, (wrong * 2)[: ALTERNATIVES - 1])) for turn, wrong in steps[:TIMED_STEPS]]
    batched.perplexities("Warm ", ["up"], ".")
    (quick, quick_time), (slow, slow_time) = (
        timed(lambda scorer=scorer: [value for each in asked for value in scorer.perplexities(*each)])
        for scorer in (batched, plain)
    )
    apart = max(abs(first / second - 1) for first, second in zip(quick, slow, strict=True))
    print(f"a shared prefix: {slow_time / quick_time:.1f} times as fast (bar {SPEED_BAR})")
    print(f"their perplexities differ by at most {apart:.5%} (bar {AGREEMENT_BAR:.1%})")

    gains = [improvements(batched, *scene(turn, [random.choice(wrong)])) for turn, wrong in steps]
    ranked = fmean(true > wrong for true, wrong in gains)
    print(f"the true prediction outscores a wrong one on {ranked:.0%} of {len(gains)} steps (bar {RANKING_BAR:.0%})")

    brief = replace(settings.policy, max_tokens=24)
    together, in_turn = (
        timed(lambda way=way: LocalPolicy(model, brief, way).propose(steps[0][0].situation, ALTERNATIVES))[1]
        for way in (True, False)
    )
    print(f"{ALTERNATIVES} replies of 24 tokens: {in_turn / together:.1f} times as fast together as in turn")
    memory_speed(steps)
    return int(slow_time / quick_time < SPEED_BAR or apart > AGREEMENT_BAR or ranked < RANKING_BAR)


if __name__ == "__main__":
    sys.exit(main())
