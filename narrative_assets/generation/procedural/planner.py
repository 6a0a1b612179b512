"""Plans a story for a config: a plot, crossed with the side scenes that its themes choose."""

from collections.abc import Sequence
from random import Random

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.catalogues import STRUCTURES, Catalogue, Setting
from narrative_assets.generation.configs import LIMITS, Config, feasible
from narrative_assets.generation.procedural.casting import choose_plot, gather, traits_of
from narrative_assets.generation.procedural.checking import SETTING_SLOTS
from narrative_assets.generation.procedural.endings import ending_nodes, goal_of
from narrative_assets.generation.procedural.grammar import drawn, filled, head_noun
from narrative_assets.generation.procedural.layout import Layout
from narrative_assets.generation.procedural.library import Library, library
from narrative_assets.generation.procedural.plan import Cell, Node, Person, Plan
from narrative_assets.generation.procedural.sides import Sides
from narrative_assets.generation.procedural.staging import Stager
from narrative_assets.generation.procedural.templates import shared
from narrative_assets.generation.procedural.voice import Thread, Voice, introduced


def plan_story(config: Config, seed: int, catalogue: Catalogue, packs: Library | None = None) -> Plan:
    """Plan a story from the catalogue's packs, or from these. The same arguments give the same plan."""
    _check(config)
    rng, packs = Random(f"{seed} {config!r}"), packs or library(catalogue)
    # A config that was written by hand may name a setting or an axis outside the catalogue: it is a plain entry.
    setting = next((entry for entry in catalogue.settings if entry.name == config.setting), Setting(config.setting))
    pack = choose_plot(config, setting, packs, rng)
    people, traits = gather(config, setting, pack, rng), traits_of(config.axes, catalogue)
    values = {key: getattr(setting, key) for key in SETTING_SLOTS}
    values |= {"setting": setting.name, "myrole": setting.roles[0]}
    # "A jewel heist in Antwerp" is an event and not a place: nobody is its steward.
    if head_noun(setting.name) == pack.plot:
        values["setting"] = shared().plain_setting
    places = [filled(drawn(place, rng), lambda slot, _: values[slot]) for place in pack.places] or setting.places
    plot = Thread(pack, "", dict(zip(pack.roles, people, strict=False)), values, rng)

    layout = Layout(config, plot, Sides(packs, config.themes, people, values, rng), places, Stager(traits, rng))
    layout.build()
    goal = goal_of(layout)
    endings = ending_nodes(layout, goal)
    nodes = (*(node for layer in layout.layers for node in layer), *endings)
    _divide_into_acts(layout.layers, endings, config.spools)
    _drop_idle_effects([*layout.layers, endings])
    voice = Voice(plot, places, rng)
    _name_bystanders(nodes, people, voice, rng)
    about = f"{voice.say(drawn(pack.about, rng), set(people))} A procedural story of {' and '.join(config.themes)}."
    return Plan(config, pack.plot, voice.title(drawn(pack.title, rng)), about, people, traits, nodes, goal)


def _check(config: Config) -> None:
    """Refuse a config that was written by hand and that no space could hold."""
    sizes = {name: len(config.axes) if name == "axes" else getattr(config, name) for name in LIMITS}
    for name, (least, most) in LIMITS.items():
        if not least <= sizes[name] <= most:
            raise NarrativeError(f"the procedural writer needs {least} to {most} {name}, not {sizes[name]}")
    if not feasible(config.characters, config.encounters, config.spools, config.endings):
        raise NarrativeError(f"{config.encounters} encounters are too few for these endings, spools and characters")
    if config.structure not in STRUCTURES:
        raise NarrativeError(f"there is no structure {config.structure!r}; choose from {', '.join(STRUCTURES)}")
    if len(config.themes) != 2:
        raise NarrativeError(f"the procedural writer needs 2 themes, not {len(config.themes)}")


def _divide_into_acts(layers: list[list[Node]], endings: list[Node], acts: int) -> None:
    """Share the scenes out in order. An act is opened by the layer before its first scene."""
    placed = [(depth, node) for depth, layer in enumerate(layers) for node in layer]
    for n, (depth, node) in enumerate(placed):
        node.act = n * acts // len(placed)
        if n and node.act != placed[n - 1][1].act:
            for result in (result for earlier in layers[depth - 1] for result in earlier.results):
                result.opens += (node.act,)
    for node in endings:
        node.act = acts - 1


def _drop_idle_effects(layers: list[list[Node]]) -> None:
    """Keep an untold change only if a later scene reads it, or it is the truth behind a belief that is read."""
    # The hub comes before the turn in this order, but is visited after it too.
    read = set[Cell]().union(*map(_reads, layers[1]))
    for layer in reversed(layers):
        truths = {(cell[2], cell[1]) for cell in read if len(cell) == 3}
        for result in (result for node in layer for result in node.results):
            idle = result.untold - read - truths
            result.changes = {cell: amount for cell, amount in result.changes.items() if cell not in idle}
        read.update(*map(_reads, layer))


def _reads(node: Node) -> set[Cell]:
    """List the cells that a scene tests or takes for granted."""
    tests = [*node.needs, *(node.selection.tests if node.selection else ())]
    tests += [test for option in node.options for test in option.gate]
    tests += [result.when for result in node.results if result.when]
    for tellings in (node.tellings, *(result.tellings for result in node.results)):
        tests += [test for telling in tellings for test in telling.when]
    return {test.cell for test in tests} | {cell for result in node.results for cell in result.insights}


def _name_bystanders(nodes: Sequence[Node], people: Sequence[Person], voice: Voice, rng: Random) -> None:
    """Mention in the opening those of the cast whom no scene has a part for."""
    told = " ".join(node.tellings[-1].text for node in nodes)
    names = [introduced(person, set()) for person in people if person.id and person.name not in told]
    if names:
        listed = f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
        line = voice.say(drawn(rng.choice(shared().bystanders), rng), set(), x=listed)
        nodes[0].tellings = [each._replace(text=f"{each.text} {line}") for each in nodes[0].tellings]
