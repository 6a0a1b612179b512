"""The taskset `sweepweave-play`: a conversation in which the model plays a world for one of its endings."""

from collections.abc import Iterator

import verifiers.v1 as vf

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.bench.sample import sample_goals
from narrative_assets.evaluation.play.chat import ChatPlay
from narrative_assets.reading import load
from sweepweave.worlds import WorldsConfig, worlds_of


class PlayData(vf.TaskData):
    """The first turn as the prompt, with the world's JSON, the goal, and the odds that random play reaches it."""

    document: str
    goal: str
    random: float


class PlayTask(vf.Task[PlayData]):
    """A goal in a world. The environment, which plays it, gives the reward."""


class PlayEnvConfig(vf.EnvConfig):
    """The one player."""

    agent: vf.AgentConfig = vf.AgentConfig()


class PlayEnv(vf.Env[PlayEnvConfig]):
    """Takes the user's part, and answers each move with the next turn."""

    async def run(self, task: PlayTask, agents: vf.Agents) -> None:
        """Play one episode. The reward is 1 at the goal, and the moves with their regrets go into the trace."""
        play = ChatPlay(load(task.data.document.encode()), task.data.goal)
        async with agents.agent.interaction(task) as interaction:
            segment = await interaction.turn()
            while not segment.terminated:
                play.answer(segment.last_reply)
                if play.message is None:
                    break
                segment = await interaction.turn(play.message)
        trace = interaction.trace
        trace.record_reward("goal", play.info["is_success"])
        trace.record_metrics({"moves": len(play.moves), "unreadable": play.unreadable, "random": task.data.random})
        trace.info["moves"] = [move._asdict() for move in play.moves]


class PlayTaskset(vf.Taskset[PlayTask, WorldsConfig]):
    """Goals that a player can reach and can miss, spread over the worlds."""

    def load(self) -> Iterator[PlayTask]:
        """Yield a task for each goal."""
        config, goal = self.config, None
        for goal in sample_goals(worlds_of(config), config.num_examples, config.seed):
            document, odds = goal.world.document, goal.chance.random
            prompt = ChatPlay(load(document), goal.ending).message
            data = PlayData(id=goal.name, prompt=prompt, document=document.decode(), goal=goal.ending, random=odds)
            yield PlayTask(data, config.task)
        if goal is None:
            raise NarrativeError("None of the chosen worlds has an ending to play for.")
