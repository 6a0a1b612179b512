"""Storyworlds that are proved playable. The names here are the library's public interface; its modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from narrative_assets.api import Store
    from narrative_assets.engine.forecast import Forecaster
    from narrative_assets.engine.game import Game, Step
    from narrative_assets.engine.outcomes import Chance, Outcome
    from narrative_assets.engine.rehearsal import Rehearsal, rehearse
    from narrative_assets.engine.survey import Exploration, explore
    from narrative_assets.errors import NarrativeError
    from narrative_assets.evaluation.play.env import StoryEnv
    from narrative_assets.evaluation.reward import training_prompts, training_reward
    from narrative_assets.evaluation.tasks import tasks_of
    from narrative_assets.generation.configs import Config
    from narrative_assets.generation.writers.base import Attempt, Task, Writer, WriterContext
    from narrative_assets.phase.query import Hit
    from narrative_assets.phase.search import search
    from narrative_assets.pipeline.status import Status
    from narrative_assets.quality.brief import Brief
    from narrative_assets.quality.verdict import Verdict, judge
    from narrative_assets.reading import load
    from narrative_assets.settings import Gate, Rubric, Score, Weights
    from narrative_assets.storyworld.diagnostics import Diagnostic, StoryworldError
    from narrative_assets.storyworld.model import World

__version__: str

__all__ = [
    "Attempt",
    "Brief",
    "Chance",
    "Config",
    "Diagnostic",
    "Exploration",
    "Forecaster",
    "Game",
    "Gate",
    "Hit",
    "NarrativeError",
    "Outcome",
    "Rehearsal",
    "Rubric",
    "Score",
    "Status",
    "Step",
    "Store",
    "StoryEnv",
    "StoryworldError",
    "Task",
    "Verdict",
    "Weights",
    "World",
    "Writer",
    "WriterContext",
    "__version__",
    "explore",
    "judge",
    "load",
    "rehearse",
    "search",
    "tasks_of",
    "training_prompts",
    "training_reward",
]

# Each name is imported on first use, because numba alone takes longer to load than `narrative --help` may.
_HOMES = {
    "api": ("Store",),
    "generation.configs": ("Config",),
    "generation.writers.base": ("Attempt", "Task", "Writer", "WriterContext"),
    "pipeline.status": ("Status",),
    "engine.game": ("Game", "Step"),
    "engine.forecast": ("Forecaster",),
    "engine.outcomes": ("Chance", "Outcome"),
    "engine.rehearsal": ("Rehearsal", "rehearse"),
    "engine.survey": ("Exploration", "explore"),
    "errors": ("NarrativeError",),
    "phase.query": ("Hit",),
    "evaluation.play.env": ("StoryEnv",),
    "evaluation.tasks": ("tasks_of",),
    "evaluation.reward": ("training_prompts", "training_reward"),
    "phase.search": ("search",),
    "quality.brief": ("Brief",),
    "settings": ("Gate", "Rubric", "Score", "Weights"),
    "quality.verdict": ("Verdict", "judge"),
    "reading": ("load",),
    "storyworld.diagnostics": ("Diagnostic", "StoryworldError"),
    "storyworld.model": ("World",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("narrative-assets")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
