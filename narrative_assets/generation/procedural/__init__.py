"""The offline writer: a planner whose plots, subplots and dilemmas are data."""

from narrative_assets.generation.catalogues import Catalogue
from narrative_assets.generation.configs import Config
from narrative_assets.generation.procedural.assembly import assemble
from narrative_assets.generation.procedural.briefing import PassageBrief, briefs, synopsis
from narrative_assets.generation.procedural.plan import Plan
from narrative_assets.generation.procedural.planner import plan_story
from narrative_assets.generation.procedural.wording import word
from narrative_assets.storyworld.drafts.schema import Draft

__all__ = ["VERSION", "PassageBrief", "Plan", "assemble", "briefs", "plan_story", "synopsis", "word", "write_draft"]

# Raise this whenever any config would get a different draft.
VERSION = 2


def write_draft(config: Config, seed: int, catalogue: Catalogue) -> Draft:
    """Plan and word a story for a config, without a model. The same arguments give the same draft."""
    plan = plan_story(config, seed, catalogue)
    return assemble(plan, word(plan))
