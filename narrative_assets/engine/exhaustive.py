"""Breadth-first search of every state that a play can reach, and the exact figures that follow from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from narrative_assets.engine import vm
from narrative_assets.engine.outcomes import STOP_KINDS, Outcome, by_probability
from narrative_assets.engine.program import Program

_MOST_KEY_WORDS = 2**26  # 512 MiB
_EDGES_PER_STATE = 16
# A cycle with a way out leaves a trace of probability at the turn limit, which is not worth a row.
_NEGLIGIBLE = 1e-12

_STOP, _PARENT, _VIA, _DEPTH, _FIRST_EDGE, _EDGES = range(6)


class _Graph(NamedTuple):
    """A state is its stop (encounter × 4 + kind, LOOP while play goes on) and the slots that can still matter."""

    cells: vm.Ints
    flags: vm.Ints
    bits: NDArray[np.uint64]  # the table's state, seen as integers
    saved: vm.Floats
    keys: NDArray[np.uint64]
    nodes: vm.Ints
    edges: vm.Ints
    choices: vm.Ints
    buckets: vm.Ints


@dataclass(frozen=True)
class StateSpace:
    """The result of a search. `outcomes` needs it to be `complete`, and `paths` also needs a world without cycles."""

    complete: bool
    states: int
    paths: int | None
    outcomes: tuple[Outcome, ...]
    nodes: vm.Ints
    edges: vm.Ints  # the node that each choice leads to; those of one node stand together, in the order of the nodes
    choices: vm.Ints  # by edge: the option

    @property
    def stops(self) -> vm.Ints:
        """Return each node's encounter × 4 + kind of stop, which is LOOP where play goes on."""
        return self.nodes[:, _STOP]

    @property
    def offsets(self) -> vm.Ints:
        """Return where each node's edges begin, and then where the last one's end. The search must be complete."""
        return np.concatenate(([0], np.cumsum(self.nodes[:, _EDGES]))).astype(np.int32)

    def route_to(self, encounter: int) -> list[int] | None:
        """Return the options of a shortest play that shows the encounter."""
        found = np.flatnonzero(self.nodes[:, _STOP] // 4 == encounter)
        return _route(self.nodes, found[0]) if found.size else None


@vm.inlined
def _find_or_add(g: _Graph, size: int, stop: int) -> int:
    """The node of the table's state, which is `size` if it is new. Row `size` of the keys is scratch space."""
    keys, width = g.keys, g.keys.shape[1]
    for column in range(width):
        keys[size, column] = 0
    keys[size, 0] = stop
    if stop % 4 == vm.LOOP:
        for n in range(len(g.cells)):
            keys[size, 1 + n] = g.bits[g.cells[n]]
        for n in range(len(g.flags)):
            keys[size, 1 + len(g.cells) + n // 64] |= np.uint64(g.bits[g.flags[n]] != 0) << np.uint64(n % 64)
    digest = np.uint64(0)
    for column in range(width):
        digest = vm.mix(digest ^ keys[size, column])
    mask = len(g.buckets) - 1
    bucket = np.int64(digest >> np.uint64(1)) & mask
    while g.buckets[bucket] != 0:
        node: int = g.buckets[bucket] - 1
        column = 0
        while column < width and keys[node, column] == keys[size, column]:
            column += 1
        if column == width:
            return node
        bucket = (bucket + 1) & mask
    g.buckets[bucket] = size + 1
    g.nodes[size, _STOP], g.nodes[size, _EDGES] = stop, 0
    return size


@vm.inlined
def _stop_at(m: vm.Machine, encounter: int) -> int:
    return encounter * 4 + (vm.ENDING if vm.stop_kind(m, encounter) == vm.ENDING else vm.LOOP)


@vm.kernel
def _expand(m: vm.Machine, t: vm.Table, g: _Graph) -> tuple[int, bool]:
    """Gives the number of nodes, and whether they are all there are."""
    _find_or_add(g, 0, _stop_at(m, vm.begin(m, t, 0)))
    g.nodes[0, _DEPTH] = 0
    node, size, edges = -1, 1, 0
    while node + 1 < size:
        node += 1
        if g.nodes[node, _STOP] % 4 != vm.LOOP:
            continue
        for n in range(len(g.cells)):
            g.bits[g.cells[n]] = g.keys[node, 1 + n]
        for n in range(len(g.flags)):
            t.state[g.flags[n]] = (g.keys[node, 1 + len(g.cells) + n // 64] >> np.uint64(n % 64)) & np.uint64(1)
        encounter = g.nodes[node, _STOP] // 4
        count = vm.list_open(m, t, encounter, 0)
        if count == 0:
            g.nodes[node, _STOP] = encounter * 4 + vm.STUCK
            continue
        if g.nodes[node, _DEPTH] == m.turn_limit:
            return size, False  # A patient player could go on to states that have not been seen.
        g.nodes[node, _FIRST_EDGE], g.nodes[node, _EDGES] = edges, count
        for slot in range(len(g.saved)):
            g.saved[slot] = t.state[slot]
        for choice in range(count):
            if size == len(g.nodes) or edges == len(g.edges):
                return size, False
            option = t.open_options[choice]
            arrival = vm.show(m, t, m.reactions[vm.react(m, t, option, 0), vm.NEXT], 0)
            target = _find_or_add(g, size, encounter * 4 + vm.EXHAUSTED if arrival == vm.NONE else _stop_at(m, arrival))
            if target == size:
                g.nodes[size, _PARENT], g.nodes[size, _VIA] = node, option
                g.nodes[size, _DEPTH] = g.nodes[node, _DEPTH] + 1
                size += 1
            g.edges[edges], g.choices[edges] = target, option
            edges += 1
            for slot in range(len(g.saved)):
                t.state[slot] = g.saved[slot]
    return size, True


@vm.kernel
def _flow(nodes: vm.Ints, edges: vm.Ints, turns: int, mass: vm.Floats, ways: NDArray[Any], queue: vm.Ints) -> bool:
    """Carry probability and path counts from the start, turn by turn, and say whether every play has stopped.

    Rows 0 and 1 of `mass`, `ways` and `queue` take turns as the present and the next turn; row 2 has what stopped.
    """
    mass[0, 0], ways[0, 0], queue[0, 0] = 1, 1, 0
    waiting, finite = 1, True
    for turn in range(turns + 1):
        now, later, arrived = turn % 2, 1 - turn % 2, 0
        for position in range(waiting):
            node = queue[now, position]
            count = nodes[node, _EDGES] if turn < turns else 0
            if count == 0:
                mass[2, node] += mass[now, node]
                ways[2, node] += ways[now, node]
                finite = finite and nodes[node, _STOP] % 4 != vm.LOOP
            for edge in range(count):
                target = edges[nodes[node, _FIRST_EDGE] + edge]
                if ways[later, target] == 0:
                    queue[later, arrived] = target
                    arrived += 1
                mass[later, target] += mass[now, node] / count
                ways[later, target] += ways[now, node]
            mass[now, node], ways[now, node] = 0, 0
        waiting = arrived
    return finite


def search_states(program: Program, table: vm.Table, budget: int) -> StateSpace:
    """Search at most `budget` states, breadth first. The table's tallies gain whatever is met."""
    machine = program.machine
    slots = _slots_that_matter(program)
    cells, flags = slots[slots < len(program.cells)], slots[slots >= len(program.cells)]
    width = 1 + len(cells) + -(-len(flags) // 64)
    room = min(budget, _MOST_KEY_WORDS // width) + 1
    graph = _Graph(
        cells=cells,
        flags=flags,
        bits=table.state.view(np.uint64),
        saved=np.empty_like(table.state),
        keys=np.empty((room, width), np.uint64),
        nodes=np.empty((room, 6), np.int32),
        edges=np.empty(room * _EDGES_PER_STATE, np.int32),
        choices=np.empty(room * _EDGES_PER_STATE, np.int32),
        buckets=np.zeros(1 << (2 * room).bit_length(), np.int32),
    )
    size, complete = _expand(machine, table, graph)
    nodes = graph.nodes[:size]
    if not complete:
        return StateSpace(False, size, None, (), nodes, graph.edges[:0], graph.choices[:0])
    mass, ways, queue = np.zeros((3, size)), np.zeros((3, size)), np.empty((2, size), np.int32)
    paths = None
    if _flow(nodes, graph.edges, machine.turn_limit, mass, ways, queue):
        if ways[2].sum() >= 2**53:  # Beyond this a float miscounts, so count again with Python's integers.
            ways = np.zeros((3, size), object)
            _flow.py_func(nodes, graph.edges, machine.turn_limit, np.zeros((3, size)), ways, queue)  # type: ignore[attr-defined]
        paths = int(ways[2].sum())
    used = nodes[:, _EDGES].sum()
    edges, choices = graph.edges[:used].copy(), graph.choices[:used].copy()
    return StateSpace(True, size, paths, _outcomes(program, nodes, mass[2]), nodes.copy(), edges, choices)


def _outcomes(program: Program, nodes: vm.Ints, mass: vm.Floats) -> tuple[Outcome, ...]:
    stops, first, which = np.unique(nodes[:, _STOP], return_index=True, return_inverse=True)
    outcomes = []
    for stop, node, share in zip(stops.tolist(), first.tolist(), np.bincount(which, mass).tolist(), strict=True):
        if stop % 4 != vm.LOOP or share > _NEGLIGIBLE:
            share, witness = min(share, 1.0), program.option_ids(_route(nodes, node))
            outcomes.append(
                Outcome(STOP_KINDS[stop % 4], program.encounters[stop // 4].id, share, share, share, witness)
            )
    return by_probability(outcomes)


def _route(nodes: vm.Ints, node: int) -> list[int]:
    options = []
    while node:
        options.append(int(nodes[node, _VIA]))
        node = nodes[node, _PARENT]
    return options[::-1]


def _slots_that_matter(program: Program) -> vm.Ints:
    """The slots that can change the course of a play. Leaving out the rest lets many more states merge."""
    m, reads = program.machine, program.reads
    contested = (m.options[:, vm.STOP] - m.options[:, vm.FIRST] > 1)[program.option_of]
    scripts = {*m.options[:, vm.GATE].tolist(), *m.reactions[contested, vm.DESIRE].tolist()}
    matter: set[int] = set()
    if (m.reactions[:, vm.NEXT] == vm.NONE).any():
        rows = m.encounters[m.candidates[:, 1]]
        scripts.update(rows[:, vm.GATE].tolist(), rows[:, vm.DESIRE].tolist())
        matter.update(rows[:, vm.SLOT].tolist(), m.candidates[:, 0].tolist())
    for script in scripts:
        matter |= reads[script]
    return np.array(program.with_sources(matter), np.int32)
