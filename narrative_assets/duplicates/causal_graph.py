"""One hash of a world's wiring: what leads to what, what is gated on what, and what sets what.

The world becomes a graph without names, whose nodes are its encounters, options, reactions, spools and the cells that
scripts use. Colour refinement (Weisfeiler-Leman) hashes it, so that the order of the file does not count either.
"""

import zlib
from collections.abc import Hashable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from narrative_assets.storyworld.model import Option, SetProperty, World, content_id
from narrative_assets.storyworld.scripts import (
    BOUND,
    Cell,
    Event,
    Number,
    Op,
    Operation,
    Pointer,
    Script,
    SpoolStatus,
)

_UNORDERED = frozenset({Op.AND, Op.OR, Op.MAX, Op.MIN, Op.MEAN, Op.ADD, Op.MULTIPLY})


def causal_graph(world: World) -> str:
    """Hash a world's wiring. Text, ids, names, order, starting values and all of a number but its sign are ignored."""
    graph = _Graph()
    if world.start is not None:
        graph.link(graph.node("start"), "to", graph.named("encounter", world.start))
    for spool in world.spools:
        graph.link(graph.named("spool", spool.id), "starts", graph.script(spool.starts_active))
    for encounter in world.encounters:
        node = graph.named("encounter", encounter.id)
        graph.link(node, "if", graph.script(encounter.acceptability))
        graph.link(node, "rank", graph.script(encounter.desirability))
        for name in encounter.spools:
            graph.link(node, "in", graph.named("spool", name))
        for option in encounter.options:
            graph.link(node, "offers", graph.option(option))
    return graph.hash()


class _Graph:
    """A directed graph with labels on its nodes and edges."""

    def __init__(self) -> None:
        self._labels: list[int] = []
        self._edges: list[tuple[int, int, int]] = []
        self._named: dict[tuple[str, Hashable], int] = {}

    def node(self, label: str) -> int:
        self._labels.append(_code(label))
        return len(self._labels) - 1

    def named(self, kind: str, name: Hashable) -> int:
        if (kind, name) not in self._named:
            self._named[kind, name] = self.node(kind)
        return self._named[kind, name]

    def link(self, source: int, label: str, target: int) -> None:
        self._edges.append((source, _code(label), target))

    def option(self, option: Option) -> int:
        node = self.named("option", option.id)
        self.link(node, "shown", self.script(option.visibility))
        self.link(node, "if", self.script(option.performability))
        for reaction in option.reactions:
            self.link(node, "gives", result := self.named("reaction", reaction.id))
            self.link(result, "rank", self.script(reaction.desirability))
            if reaction.consequence is not None:
                self.link(result, "to", self.named("encounter", reaction.consequence))
            for effect in reaction.effects:
                self.link(result, "does", change := self.node("effect"))
                if isinstance(effect, SetProperty):
                    self.link(change, "sets", self._cell(effect.target.cell))
                else:
                    self.link(change, "sets", self.named("spool", effect.spool))
                self.link(change, "to", self.script(effect.to))
        return node

    def script(self, script: Script) -> int:
        match script:
            case Pointer():
                self.link(node := self.node(f"value {script.coefficient < 0}"), "reads", self._cell(script.cell))
            case Number():
                node = self.node(f"number {(script.written > 0) - (script.written < 0)}")
            # The draft compiler writes a nudge in this way wherever it could pass a bound, which its size decides.
            case Operation(op=Op.BLEND, operands=(value, Number(written=goal) as bound, Number())) if (
                abs(goal) == BOUND
            ):
                node = self.script(Operation(Op.NUDGE, (value, bound)))
            case Operation():
                node = self.node(script.op)
                for place, operand in enumerate(script.operands):
                    self.link(node, "operand" if script.op in _UNORDERED else f"operand {place}", self.script(operand))
            case Event():
                node = self.node(f"event {script.negated}")
                for kind, name in script.named():
                    self.link(node, "reads", self.named(kind, name))
            case SpoolStatus():
                self.link(node := self.node(f"active {script.negated}"), "reads", self.named("spool", script.spool))
            case _:
                node = self.node(str(script) if isinstance(script, bool) else "text")
        return node

    def hash(self) -> str:
        """Recolour each node by its neighbours until that tells no more nodes apart, and hash the colours."""
        colours, kinds = np.array(self._labels, np.uint64), 0
        sources, labels, targets = np.array(self._edges, np.int64).reshape(-1, 3).T
        outward = _mixed(labels.astype(np.uint64))
        inward = _mixed(outward)
        while kinds < (kinds := len(np.unique(colours))):
            sums = _mixed(colours)
            np.add.at(sums, sources, _mixed(colours[targets] ^ outward))
            np.add.at(sums, targets, _mixed(colours[sources] ^ inward))
            colours = _mixed(sums)
        return content_id(np.sort(colours).astype("<u8").tobytes())

    def _cell(self, cell: Cell) -> int:
        is_new, node = ("cell", cell) not in self._named, self.named("cell", cell)
        for place, name in enumerate(cell if is_new else ()):
            self.link(node, f"key {place}", self.named("property" if place == 1 else "character", name))
        return node


@lru_cache(maxsize=1024)
def _code(label: str) -> int:
    return zlib.crc32(label.encode())


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble each value with the output function of SplitMix64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
