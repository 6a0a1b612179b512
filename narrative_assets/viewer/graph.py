"""A world's story graph: its encounters, and the likeliest ways between them."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.engine.survey import Survey
from narrative_assets.quality.secrets import Secrets
from narrative_assets.viewer.layout import lay_out

_LETTERS_IN_A_LINE = 19
# Beyond this many edges for each encounter, the picture keeps the likeliest.
_EDGES_PER_NODE = 2.2
_FEWEST_EDGES_KEPT = 60


@dataclass
class Node:
    """An encounter in the graph. `marks` are among start, ending, gated, secret, unreachable and not-found."""

    id: str
    title: str
    lines: list[str]
    share: float
    marks: list[str]
    x: float = 0.0
    y: float = 0.0


@dataclass
class Edge:
    """A way from one encounter to another.

    `share` is that of random plays that go this way. `marks` are among gated, secret, selected and untaken.
    """

    source: int
    target: int
    share: float = 0.0
    options: set[int] = field(default_factory=set)
    linked: bool = False
    marks: list[str] = field(default_factory=list)
    path: str = ""


@dataclass(frozen=True)
class Graph:
    """A story's graph, laid out. `left_out` counts the edges that are not drawn."""

    nodes: list[Node]
    edges: list[Edge]
    left_out: int
    width: float
    height: float


def story_graph(survey: Survey, secrets: Secrets) -> Graph:
    """Build and lay out the graph of a story's encounters, keeping its likeliest edges."""
    nodes, edges = _nodes(survey, secrets), _edges(survey, secrets)
    drawn = _likeliest(edges, max(_FEWEST_EDGES_KEPT, int(_EDGES_PER_NODE * len(nodes))))
    layout = lay_out(len(nodes), [(edge.source, edge.target, edge.share) for edge in drawn], survey.start)
    for node, centre in zip(nodes, layout.centres, strict=True):
        node.x, node.y = centre
    for edge, path in zip(drawn, layout.paths, strict=True):
        edge.path = path
    return Graph(nodes, drawn, len(edges) - len(drawn), layout.width, layout.height)


def _nodes(survey: Survey, secrets: Secrets) -> list[Node]:
    nodes = []
    for number, encounter in enumerate(survey.program.encounters):
        missed, title = not survey.shown[number], " ".join(encounter.title.split()) or encounter.id
        proved = missed and survey.rules_out("encounters", encounter.id)
        marks = {
            "start": number == survey.start,
            "ending": not encounter.options,
            "gated": encounter.acceptability is not True and number != survey.start,
            "secret": secrets.encounters[number],
            "unreachable": proved,
            "not-found": missed and not proved,
        }
        lines = textwrap.wrap(title.replace("_", " "), _LETTERS_IN_A_LINE, max_lines=2, placeholder="…")
        share = float(survey.sampled.encounters[number, vm.HIT]) / survey.plays
        nodes.append(Node(encounter.id, title, lines, share, [mark for mark, holds in marks.items() if holds]))
    return nodes


def _edges(survey: Survey, secrets: Secrets) -> list[Edge]:
    program, log = survey.program, survey.log
    links = program.machine.reactions[:, vm.NEXT]
    found: dict[tuple[int, int], Edge] = {}
    for reaction, target in [*enumerate(links.tolist()), *survey.selections, *_rare_selections(survey)]:
        if target != vm.NONE:
            option = int(program.option_of[reaction])
            pair = (int(program.encounter_of[option]), target)
            edge = found.setdefault(pair, Edge(*pair))
            edge.options.add(option)
            edge.linked |= links[reaction] != vm.NONE
    plays = np.repeat(np.arange(survey.plays), np.diff(log.offsets))
    ways = np.unique(np.stack([plays, program.encounter_of[program.option_of[log.reactions]], log.arrivals], 1), axis=0)
    for _, source, target in ways[ways[:, 2] != vm.NONE].tolist():
        found[source, target].share += 1 / survey.plays
    for edge in found.values():
        options = [program.options[number] for number in edge.options]
        marks = {
            "gated": all(each.visibility is not True or each.performability is not True for each in options),
            "secret": all(secrets.options[number] for number in edge.options) or secrets.encounters[edge.target],
            "selected": not edge.linked,
            "untaken": edge.share == 0,
        }
        edge.marks = [mark for mark, holds in marks.items() if holds]
    return list(found.values())


def _rare_selections(survey: Survey) -> Iterator[tuple[int, int]]:
    """Yield the last reaction on the way to each encounter that only a search has reached."""
    program = survey.program
    reactions = {reaction.id: number for number, reaction in enumerate(program.reactions)}
    for number in np.flatnonzero(survey.shown & (survey.sampled.encounters[:, vm.HIT] == 0)).tolist():
        game = ReferenceGame(program.world)
        taken = [game.choose(program.options[option]) for option in survey.route_to(number)]
        yield from ((reactions[reaction.id], number) for reaction in taken[-1:])


def _likeliest(edges: list[Edge], most: int) -> list[Edge]:
    """Keep the likeliest edges. Whatever the limit, each encounter keeps its likeliest way in and way out."""
    kept: dict[tuple[str, int], Edge] = {}
    ranked = sorted(edges, key=lambda edge: -edge.share)
    for edge in (edge for edge in ranked if edge.source != edge.target):
        kept.setdefault(("in", edge.target), edge)
        kept.setdefault(("out", edge.source), edge)
    needed = set(map(id, kept.values()))
    needed.update([id(edge) for edge in ranked if id(edge) not in needed][: max(0, most - len(needed))])
    return [edge for edge in edges if id(edge) in needed]
