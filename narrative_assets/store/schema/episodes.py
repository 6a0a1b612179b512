"""What agents did in games."""

from narrative_assets.store.schema.training import RUN_ID
from narrative_assets.store.table import Column, Table

_EPISODE = (RUN_ID, Column("episode_id", "VARCHAR", "The episode."))
_TURN = (*_EPISODE, Column("turn", "INTEGER", "Its place in the episode, from 0."))

EPISODES = Table(
    "episodes",
    "One row per game that an agent played. A run adds its rows at each checkpoint.",
    (
        *_EPISODE,
        Column("policy", "VARCHAR", "In training, its kind. On held-out games, `trained`, `random` or `oracle`."),
        Column("held_out", "BOOLEAN", "Whether it was played to measure, and not to learn."),
        Column("step", "BIGINT", "The step of training. Null if it is held out."),
        Column("kind", "VARCHAR", "`storyworld`, `cooking`, `simple`, `coin_collector` or `treasure_hunter`."),
        Column("level", "VARCHAR", "Its difficulty."),
        Column("game", "VARCHAR", "The game. For a storyworld, its `world_id`, a slash, and the goal's encounter."),
        Column("won", "BOOLEAN", "Whether the goal was reached."),
        Column("score", "DOUBLE", "The share of the best possible score."),
        Column("turns", "INTEGER", "The number of commands."),
    ),
)

EPISODE_STEPS = Table(
    "episode_steps",
    "One row per turn of an episode.",
    (
        *_TURN,
        Column("state", "VARCHAR", "What the policy was shown, with what it recalled."),
        Column("command", "VARCHAR", "What was executed."),
        Column("outcome", "VARCHAR", "What the game answered."),
        Column("fallback", "BOOLEAN", "Whether no alternative was usable. Such a turn is never trained on."),
        Column("reward", "DOUBLE", "The change in the game's score."),
        Column("curiosity", "DOUBLE", "The bonus for a new sight. Null if the episode is held out."),
        Column("discounted_return", "DOUBLE", "This reward and the later ones. Null if the episode is held out."),
    ),
    rows_per_group=10_000,
)

ALTERNATIVES = Table(
    "alternatives",
    "One row per alternative. Those of one turn are a scored group.",
    (
        *_TURN,
        Column("alternative", "INTEGER", "Its place in the group, from 0."),
        Column("reply", "VARCHAR", "As it was written."),
        Column("fault", "VARCHAR", "Why it is malformed. If it is, the next four are null."),
        Column("thought", "VARCHAR", "Its reasoning."),
        Column("memory", "VARCHAR", "What it asked to remember."),
        Column("command", "VARCHAR", "What it would do."),
        Column("expected_outcome", "VARCHAR", "What it predicted."),
        Column("confidence", "DOUBLE", "From 0 to 1, by the entropy of its tokens."),
        Column("chosen", "BOOLEAN", "Whether it was the one selected."),
        Column("executed", "BOOLEAN", "Whether its command was the chosen one's."),
        Column("vrcli", "DOUBLE", "The reward of its prediction, if it was executed in training."),
        Column("score", "DOUBLE", "What it is trained on. Null in a held-out episode or a fallback's turn."),
    ),
)

TABLES = (EPISODES, EPISODE_STEPS, ALTERNATIVES)
