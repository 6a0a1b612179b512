"""Where a graph's nodes and edges are drawn. Graphviz is given numbers alone, and never sees the story's text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]
# The numbers of an edge's two nodes, and the share of plays that take it.
Link: TypeAlias = tuple[int, int, float]

WIDTH, HEIGHT, _MARGIN = 136, 54, 12
_ALONE_IN_A_ROW = 5
# Graphviz takes seconds for this many nodes, and minutes for ten times as many.
_MOST_FOR_GRAPHVIZ = 400
_GAP, _MOST_IN_A_ROW = 30, 30


class Layout(NamedTuple):
    """Each node's centre, each edge's SVG path, and the picture's size."""

    centres: list[Point]
    paths: list[str]
    width: float
    height: float


def lay_out(count: int, links: Sequence[Link], start: int) -> Layout:
    """Place `count` nodes and their edges, from the start downward."""
    return (_by_graphviz if count <= _MOST_FOR_GRAPHVIZ else _in_rows)(count, links, start)


def _layers(links: Sequence[Link], start: int) -> list[list[int]]:
    """Group the nodes that the start leads to by their distance from it."""
    targets, seen, layers = defaultdict(list), {start}, [[start]]
    for source, target, _ in links:
        targets[source].append(target)
    while found := list(dict.fromkeys(each for node in layers[-1] for each in targets[node] if each not in seen)):
        seen.update(found)
        layers.append(found)
    return layers


def _in_rows(count: int, links: Sequence[Link], start: int) -> Layout:
    """Put the nodes in rows by their distance from the start, with no effort to keep edges from crossing."""
    layers = _layers(links, start)
    layers.append(sorted(set(range(count)).difference(*layers)))
    rows = [layer[first : first + _MOST_IN_A_ROW] for layer in layers for first in range(0, len(layer), _MOST_IN_A_ROW)]
    across, down, widest = WIDTH + _GAP, HEIGHT + 2 * _GAP, max(map(len, rows))
    centres = {
        node: (across * (place + (widest - len(row) + 1) / 2), down * (depth + 0.5))
        for depth, row in enumerate(rows)
        for place, node in enumerate(row)
    }

    def path(source: Point, target: Point) -> str:
        (x, y), (u, v) = (source[0], source[1] + HEIGHT / 2), (target[0], target[1] - HEIGHT / 2)
        return f"M{x},{y}C{x},{y + _GAP} {u},{v - _GAP} {u},{v}"

    paths = [path(centres[source], centres[target]) for source, target, _ in links]
    return Layout([centres[node] for node in range(count)], paths, across * widest, down * len(rows))


def _by_graphviz(count: int, links: Sequence[Link], start: int) -> Layout:
    import pygraphviz

    graph = pygraphviz.AGraph(directed=True, nodesep=0.22, ranksep=0.42, nslimit=20, mclimit=1)
    graph.node_attr.update(shape="box", label="", fixedsize=True, width=WIDTH / 72, height=HEIGHT / 72)
    graph.edge_attr.update(arrowsize=0.8)
    graph.add_nodes_from(sorted(range(count), key=lambda number: number != start))
    for source, target, share in sorted(links, key=lambda link: -link[2]):
        graph.add_edge(source, target, weight=1 + round(9 * share))
    # What nothing leads to would stand beside the start, so it hangs unseen below the rest.
    alone = [number for number in range(count) if number != start and not graph.degree(number)]
    for first in range(0, len(alone), _ALONE_IN_A_ROW):
        row = alone[first : first + _ALONE_IN_A_ROW]
        above = alone[first - _ALONE_IN_A_ROW : first] or [_layers(links, start)[-1][-1]] * len(row)
        graph.add_edges_from(zip(above, row, strict=False))
    graph.layout("dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return round(x - left + _MARGIN, 1), round(top - y + _MARGIN, 1)

    def path(source: int, target: int) -> str:
        tip, tail, *controls = ("{},{}".format(*point(at)) for at in graph.get_edge(source, target).attr["pos"].split())
        return f"M{tail}C{' '.join(controls)}L{tip}"

    return Layout(
        [point(graph.get_node(number).attr["pos"]) for number in range(count)],
        [path(source, target) for source, target, _ in links],
        round(right - left + 2 * _MARGIN),
        round(top - bottom + 2 * _MARGIN),
    )
