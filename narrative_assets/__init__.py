"""Storyworlds that are proved playable. The names here are the library's public interface; its modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from narrative_assets.engine.game import Game, Step
    from narrative_assets.engine.outcomes import Outcome
    from narrative_assets.engine.rehearsal import Rehearsal, rehearse
    from narrative_assets.engine.survey import Exploration, explore
    from narrative_assets.errors import NarrativeError
    from narrative_assets.evaluation.reward import training_prompts, training_reward
    from narrative_assets.phase.query import Hit
    from narrative_assets.phase.search import search
    from narrative_assets.quality.brief import Brief
    from narrative_assets.quality.verdict import Verdict, judge
    from narrative_assets.reading import load
    from narrative_assets.settings import Rubric, Weights
    from narrative_assets.storyworld.diagnostics import Diagnostic, StoryworldError
    from narrative_assets.storyworld.model import World

__all__ = [
    "Brief",
    "Diagnostic",
    "Exploration",
    "Game",
    "Hit",
    "NarrativeError",
    "Outcome",
    "Rehearsal",
    "Rubric",
    "Step",
    "StoryworldError",
    "Verdict",
    "Weights",
    "World",
    "explore",
    "judge",
    "load",
    "rehearse",
    "search",
    "training_prompts",
    "training_reward",
]

# Each name is imported on first use, because numba alone takes longer to load than `narrative --help` may.
_HOMES = {
    "engine.game": ("Game", "Step"),
    "engine.outcomes": ("Outcome",),
    "engine.rehearsal": ("Rehearsal", "rehearse"),
    "engine.survey": ("Exploration", "explore"),
    "errors": ("NarrativeError",),
    "phase.query": ("Hit",),
    "evaluation.reward": ("training_prompts", "training_reward"),
    "phase.search": ("search",),
    "quality.brief": ("Brief",),
    "settings": ("Rubric", "Weights"),
    "quality.verdict": ("Verdict", "judge"),
    "reading": ("load",),
    "storyworld.diagnostics": ("Diagnostic", "StoryworldError"),
    "storyworld.model": ("World",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
