"""Reports what a draft renames or has no place for. None of it changes where a choice leads."""

from collections.abc import Iterable

from narrative_assets.conversion.drafting.names import Names, scripts_of
from narrative_assets.storyworld.diagnostics import ROOT, Findings, Location, quoted
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.scripts import BOUND, Number, walk

# What the editor keeps for itself, and writes anew.
_BOOKKEEPING = frozenset(
    {"IFID", "sweepweave_version", "unique_id_seeds", "creation_index", "creation_time", "modified_time", "plot"}
    | {"graph_position_x", "graph_position_y", "earliest_turn", "latest_turn", "word_count", "debug_mode"}
    | {"property_type", "attribution_target", "affected_characters", "css_theme", "font_size", "display_mode"}
    | {"encounters", "graph_offset_x", "graph_offset_y"}
)
_DEFAULTS = (("language", "en"), ("rating", "general"))
_MOST_LISTED = 8


def report_losses(world: World, names: Names, findings: Findings) -> None:
    """Add a finding for each kind of name, number or key that the draft does not keep."""

    def report(at: Location, message: str, items: Iterable[str]) -> None:
        if listed := list(dict.fromkeys(items)):
            more = f" and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
            findings.add("conversion-changes", at, f"{message}: {', '.join(listed[:_MOST_LISTED])}{more}")

    def renamed(pairs: Iterable[tuple[str, str]]) -> Iterable[str]:
        return (f"{quoted(old)} to {quoted(new)}" for old, new in pairs if old != new)

    for key, spelled in (("characters", names.cast), ("encounters", names.scenes), ("spools", names.acts)):
        report((key,), "a draft does not allow these ids, so they are changed", renamed(spelled.items()))
    properties = renamed((old[1], new[1]) for old, new in names.cells.items())
    report(("authored_properties",), "these properties are renamed to fit a draft's values", properties)
    for key, kind in (("spools", world.spools), ("authored_properties", world.properties)):
        report((key,), "a draft keeps their ids and not their names", (quoted(e.name) for e in kind if e.name != e.id))
    named = {cell[1] for cell in names.cells}
    unused = (quoted(each.id) for each in world.properties if each.depth and each.id not in named)
    report(("authored_properties",), "nothing uses these beliefs, so they are left out", unused)
    for e, encounter in enumerate(world.encounters):
        for o, option in enumerate(encounter.options):
            if option.performability is not True:
                message = "a choice has one gate, so the editor will hide it where it showed it greyed out"
                findings.add("conversion-changes", ("encounters", e, "options", o, "performability_script"), message)
    nodes = (node for script in set(scripts_of(world)) for node in walk(script))
    clamped = sorted({node.written for node in nodes if isinstance(node, Number) and node.value != node.written})
    report(ROOT, f"these constants are written as the ±{BOUND} that they play as", (f"{each:g}" for each in clamped))
    dropped = (
        f"the {kind}'s `{key}`"
        for (kind, _), keys in world.extras.items()
        for key, value in keys.items()
        if value and key not in _BOOKKEEPING and (key, value) not in _DEFAULTS
    )
    report(ROOT, "a draft has no place for these keys", dropped)
