"""A world as a Gymnasium environment."""

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from narrative_assets.engine.forecast import Forecaster
from narrative_assets.engine.game import Game
from narrative_assets.engine.outcomes import endings_of
from narrative_assets.engine.program import turn_limit
from narrative_assets.errors import NarrativeError, require_one_of
from narrative_assets.evaluation.play.view import View, goal_text, text_limits, turn_text, view_of
from narrative_assets.evaluation.transcripts import one_line
from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.model import World, scene_of


class StoryEnv(gymnasium.Env[str, int]):
    """A play of a world in which only the text is seen. The reward is 1 on reaching the goal, and else 0.

    `goal` is the id of an ending, and any of its variants wins. Without one, each `reset` draws a reachable ending.
    An action is the number of an open option, from 0. A number that is not open uses up a turn, and changes nothing.
    With `regret`, the world is searched, so that each step's info can say what its move cost.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        world: World,
        goal: str | None = None,
        *,
        max_turns: int | None = None,
        regret: bool = True,
        render_mode: str | None = None,
    ) -> None:
        if not isinstance(world, World):
            raise NarrativeError(f"StoryEnv takes a world from `na.load` or `store.world`, not {quoted(world)}.")
        if max_turns is not None and not (isinstance(max_turns, int | np.integer) and max_turns >= 1):
            raise NarrativeError(f"`max_turns` is a whole number, at least 1, not {quoted(max_turns)}.")
        if render_mode is not None:
            require_one_of("render mode", render_mode, self.metadata["render_modes"])
        self.world, self.render_mode, self.max_turns = world, render_mode, int(max_turns or turn_limit(world))
        self._game, self._regret = Game(world), regret
        self._endings = {each.id: each for each in world.encounters if not each.options}
        if self._game.stopped or not self._endings:
            raise NarrativeError(f"The world {quoted(world.title)} needs a choice and an ending to be a game.")
        self._goals = self._reachable() if goal is None else [self._checked(goal)]
        self._goal, self._turns = self._goals[0], 0
        self._width = max(len(each.options) for each in world.encounters)
        self.action_space = gymnasium.spaces.Discrete(self._width)  # type: ignore[assignment]
        made_with = {"world": world, "goal": goal, "max_turns": max_turns, "regret": regret, "render_mode": render_mode}
        self.spec = EnvSpec("narrative_assets/Story-v0", "narrative_assets:StoryEnv", kwargs=made_with)

    @cached_property
    def observation_space(self) -> gymnasium.spaces.Text:  # type: ignore[override]
        """The strings that this world's text can make. Finding them costs more than a play, so it waits to be asked."""
        characters, longest = text_limits(self.world)
        return gymnasium.spaces.Text(longest, charset=characters)

    @property
    def goal(self) -> str:
        """The id of this episode's ending."""
        return scene_of(self._goal)

    @property
    def goal_text(self) -> str:
        """The goal as the player is told it."""
        return goal_text(self._endings[self._goal])

    @property
    def view(self) -> View:
        """The parts of the present observation: `outcome`, `title`, `scene` and `options`."""
        return view_of(self._game)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Start an episode. `options={"goal": ending}` sets the goal of this one."""
        super().reset(seed=seed)
        for key in options or ():
            require_one_of("option of reset", key, ("goal",))
        asked = (options or {}).get("goal")
        self._goal = self._goals[self.np_random.integers(len(self._goals))] if asked is None else self._checked(asked)
        self._game.restart()
        self._turns = 0
        return self._observation(), self._info()

    def step(self, action: int) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Choose the open option that has this number. Once the episode is over, a step changes nothing."""
        if isinstance(action, bool) or action not in self.action_space:
            raise NarrativeError(f"An action is a whole number from 0 to {self._width - 1}, not {quoted(action)}.")
        open_now = self._game.open_options if self._turns < self.max_turns else []
        option = open_now[action] if action < len(open_now) else None
        cost = self._cost_of(option) if self._regret else {}
        if option is not None:
            self._game.choose(option)
        self._turns += 1
        terminated = self._game.stopped is not None
        info = self._info() | {"valid": option is not None} | cost
        reward = float(option is not None and info["is_success"])
        return self._observation(), reward, terminated, not terminated and self._turns >= self.max_turns, info

    def render(self) -> Any:
        """Return the observation if the render mode is "ansi"."""
        return self._observation() if self.render_mode else None

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self.world)

    def _reachable(self) -> list[str]:
        variants = endings_of(self.world)
        if found := [variants[name][-1] for name, chance in self._forecaster.chances().items() if chance.best]:
            return found
        raise NarrativeError(f"No play of {quoted(self.world.title)} was found to reach an ending.")

    def _checked(self, goal: str) -> str:
        """Give the encounter that describes a goal: the variant that it names, or else the plain one."""
        variants = endings_of(self.world)
        if not isinstance(goal, str) or goal not in self._endings:
            require_one_of("ending", goal, variants)
            goal = variants[goal][-1]
        if self._regret and (chance := self._forecaster.chances()[scene_of(goal)]).best_exact and not chance.best:
            raise NarrativeError(f"No play reaches the ending {quoted(goal)}.")
        return goal

    def _cost_of(self, option: str | None) -> dict[str, Any]:
        """Compare a move with the best one that is open, before it is made."""
        if option is None:
            return {"regret": 0.0, "odds_regret": 0.0, "regret_exact": True}
        ways = self._forecaster.choices(step.option for step in self._game.history)
        chances = {name: after[self.goal] for name, after in ways.items()}
        return {
            "regret": max(each.best for each in chances.values()) - chances[option].best,
            "odds_regret": max(each.random for each in chances.values()) - chances[option].random,
            "regret_exact": all(each.exact and each.best_exact for each in chances.values()),
        }

    def _observation(self) -> str:
        return f"Goal: {one_line(self.goal_text)}\n{turn_text(self.view, 0)}".rstrip()

    def _info(self) -> dict[str, Any]:
        game = self._game
        ending = scene_of(game.encounter or "") if game.stopped == "ending" else None
        return {
            "goal": self.goal,
            "options": game.open_options,
            "action_mask": (np.arange(self._width) < len(game.open_options)).astype(np.int8),
            "ending": ending,
            "is_success": ending == self.goal,
        }
