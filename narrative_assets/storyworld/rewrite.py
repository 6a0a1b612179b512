"""Rebuilding a world with its scripts or effects changed."""

from collections.abc import Callable

from msgspec.structs import replace

from narrative_assets.storyworld.model import Effect, Encounter, Option, Reaction, World
from narrative_assets.storyworld.scripts import Script


def rewritten(
    world: World, effect: Callable[[Effect], Effect], script: Callable[[Script], Script] = lambda s: s
) -> World:
    """Rebuild a world, applying `effect` to each effect and `script` to each whole script outside an effect."""

    def reaction(old: Reaction) -> Reaction:
        effects = tuple(map(effect, old.effects))
        return replace(old, text=script(old.text), desirability=script(old.desirability), effects=effects)

    def option(old: Option) -> Option:
        scripts = (script(old.text), script(old.visibility), script(old.performability))
        return Option(old.id, *scripts, tuple(map(reaction, old.reactions)))

    def encounter(old: Encounter) -> Encounter:
        scripts = (script(old.text), script(old.acceptability), script(old.desirability))
        return Encounter(old.id, old.title, *scripts, old.spools, tuple(map(option, old.options)))

    return replace(world, about=script(world.about), encounters=tuple(map(encounter, world.encounters)))


def with_scripts(world: World, script: Callable[[Script], Script]) -> World:
    """Rebuild a world, applying `script` to each whole script, those of effects too."""
    return rewritten(world, lambda effect: replace(effect, to=script(effect.to)), script)


def with_options(world: World, option: Callable[[Option], Option]) -> World:
    """Rebuild a world, applying `option` to each option."""
    return replace(world, encounters=tuple(replace(e, options=tuple(map(option, e.options))) for e in world.encounters))
