"""Rewrites a compiled draft's formulas with the editor's operators."""

from msgspec.structs import replace

from narrative_assets.storyworld.lowering import RESERVED_VALUE, Lowering
from narrative_assets.storyworld.model import Effect, Property, SetProperty, SetSpool, World
from narrative_assets.storyworld.rewrite import rewritten

RESERVED = "Reserved_Constant"


def in_editor_operators(world: World) -> World:
    """Lower every sum, product and large constant, and declare the reserved property if one needs it."""
    name = RESERVED
    while any(each.id == name for each in world.properties):
        name += "_"
    lowering = Lowering((world.characters[0].id, name), lambda cell: cell)

    def effect(old: Effect) -> Effect:
        to = lowering.lower(old.to)
        return SetSpool(old.spool, to) if isinstance(old, SetSpool) else SetProperty(old.target, to)

    lowered = rewritten(world, effect, lowering.lower)
    if not lowering.uses_reserved:
        return lowered
    initial = world.initial | {(each.id, name): RESERVED_VALUE for each in world.characters}
    return replace(lowered, properties=(*world.properties, Property(name, name, 0, RESERVED_VALUE)), initial=initial)
