"""Tries a pack out: writes worlds that are sure to use it."""

from collections.abc import Iterator

from msgspec.structs import replace

from narrative_assets.generation.configs import Config, ConfigSpace
from narrative_assets.generation.procedural.assembly import assemble
from narrative_assets.generation.procedural.library import Library, built_in_packs
from narrative_assets.generation.procedural.planner import plan_story
from narrative_assets.generation.procedural.templates import Pack
from narrative_assets.generation.procedural.wording import word
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.schema import draft_json


def trial_drafts(pack: Pack, count: int, seed: int) -> Iterator[tuple[Config, str]]:
    """Yield configs and their drafts. The pack takes the place of our plots or subplots, or leads our dilemmas."""
    own, ours = Library.of([pack]), Library.of(built_in_packs())
    space = ConfigSpace(SpaceSettings(min_encounters=16))
    packs = Library(own.plots or ours.plots, own.subplots or ours.subplots, (*own.dilemmas, *ours.dilemmas))
    catalogue = replace(
        space.catalogue, settings=tuple(replace(each, outdoors=True) for each in space.catalogue.settings)
    )
    for n in range(count):
        config = space.config(seed, n)
        if own.subplots:
            config = replace(config, structure="parallel-threads")
        if own.dilemmas:
            beats = [own.dilemmas[(2 * n + k) % len(own.dilemmas)][1] for k in range(2)]
            config = replace(config, themes=tuple((*beat.themes, "change")[0] for beat in beats))
        plan = plan_story(config, seed, catalogue, packs)
        yield config, draft_json(assemble(plan, word(plan)))
