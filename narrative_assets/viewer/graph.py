"""A world's story graph, laid out by Graphviz. Graphviz is given numbers alone, and never sees the story's text."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.reference import ReferenceGame
from narrative_assets.engine.survey import Survey
from narrative_assets.quality.secrets import Secrets

WIDTH, HEIGHT, _MARGIN = 136, 54, 12
_LETTERS_IN_A_LINE = 19
# Beyond this many edges for each encounter, the picture keeps the likeliest.
_EDGES_PER_NODE = 2.2
_FEWEST_EDGES_KEPT = 60
_ALONE_IN_A_ROW = 5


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
    return Graph(nodes, drawn, len(edges) - len(drawn), *_lay_out(nodes, drawn, survey.start))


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


def _deepest(edges: list[Edge], start: int) -> int:
    reached = [start]
    for source in reached:
        reached += [edge.target for edge in edges if edge.source == source and edge.target not in reached]
    return reached[-1]


def _lay_out(nodes: list[Node], edges: list[Edge], start: int) -> tuple[float, float]:
    """Place the nodes and edges, and return the picture's size."""
    import pygraphviz

    # The limits keep a world of a thousand encounters to seconds.
    graph = pygraphviz.AGraph(directed=True, nodesep=0.22, ranksep=0.42, nslimit=20, mclimit=1)
    graph.node_attr.update(shape="box", label="", fixedsize=True, width=WIDTH / 72, height=HEIGHT / 72)
    graph.edge_attr.update(arrowsize=0.8)
    graph.add_nodes_from(sorted(range(len(nodes)), key=lambda number: number != start))
    for edge in sorted(edges, key=lambda edge: -edge.share):
        graph.add_edge(edge.source, edge.target, weight=1 + round(9 * edge.share))
    # What nothing leads to would stand beside the start, so it hangs unseen below the rest.
    alone = [number for number in range(len(nodes)) if number != start and not graph.degree(number)]
    for first in range(0, len(alone), _ALONE_IN_A_ROW):
        row = alone[first : first + _ALONE_IN_A_ROW]
        above = alone[first - _ALONE_IN_A_ROW : first] or [_deepest(edges, start)] * len(row)
        graph.add_edges_from(zip(above, row, strict=False))
    graph.layout("dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        x, y = map(float, text.split(",")[-2:])
        return round(x - left + _MARGIN, 1), round(top - y + _MARGIN, 1)

    for number, node in enumerate(nodes):
        node.x, node.y = point(graph.get_node(number).attr["pos"])
    for edge in edges:
        tip, tail, *controls = (
            "{},{}".format(*point(each)) for each in graph.get_edge(edge.source, edge.target).attr["pos"].split()
        )
        edge.path = f"M{tail}C{' '.join(controls)}L{tip}"
    return round(right - left + 2 * _MARGIN), round(top - bottom + 2 * _MARGIN)
