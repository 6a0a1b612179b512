"""From a config to a plan: cast it, lay it out, tune it."""

from random import Random

import msgspec

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.catalogues import STRUCTURES, Catalogue
from narrative_assets.generation.configs import LIMITS, Config, feasible
from narrative_assets.generation.procedural.casting import gather
from narrative_assets.generation.procedural.layout import lay_out
from narrative_assets.generation.procedural.plan import Plan
from narrative_assets.generation.procedural.tuning import TuningError, tune

_ATTEMPTS = 200


def plan_story(config: Config, seed: int, catalogue: Catalogue) -> Plan:
    """Cast, lay out and tune a story for a config. The same arguments give the same plan."""
    _check(config)
    # The config's number is left out: the story depends on what was asked for, and not on where that stands in line.
    key = msgspec.json.encode([seed, msgspec.structs.replace(config, config_id=0)]).decode()
    rng = Random(key)
    company = gather(config, catalogue, rng)
    for _ in range(_ATTEMPTS):
        blocks = lay_out(config, company, rng)
        try:
            tune(blocks, company, rng)
        except TuningError:
            continue
        return Plan(config, key, company, tuple(node for block in blocks for node in block))
    raise NarrativeError(f"no playable plan was found for config {config.config_id}; allow more encounters or axes")


def _check(config: Config) -> None:
    sizes = {name: getattr(config, name) for name in LIMITS} | {"axes": len(config.axes)}
    for name, (least, most) in LIMITS.items():
        if not least <= sizes[name] <= most:
            raise NarrativeError(f"a procedural story has {least} to {most} {name}, not {sizes[name]}")
    if not feasible(config.characters, config.encounters, config.spools, config.endings):
        raise NarrativeError(f"{config.encounters} encounters are too few for these endings, spools and characters")
    if config.structure not in STRUCTURES:
        raise NarrativeError(f"there is no structure {config.structure!r}; choose from {', '.join(STRUCTURES)}")
    if len(config.themes) != 2:
        raise NarrativeError(f"a procedural story has 2 themes, not {len(config.themes)}")
