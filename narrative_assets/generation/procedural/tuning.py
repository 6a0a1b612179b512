"""Sets every threshold from the values that a crowd of simulated players brings to it.

The crowd walks the story in order. A condition is placed where it splits those who arrive, so some real play
passes it and some real play fails it. Effects that no later condition reads are then dropped.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from random import Random

from narrative_assets.generation.procedural.layout import Block
from narrative_assets.generation.procedural.plan import PLAYER, Cell, Company, Node, Option, Result, Test

_CROWD = 48
_FEWEST_EARNED = 2
# The compiler may move a value by up to 0.01, to keep it in bounds; a witness clears its threshold by more.
_CLEARANCE = 0.012
LAST_RESORT = -0.99


class TuningError(Exception):
    """This layout gives the state too little to vary by. Another may do."""


def tune(blocks: list[Block], company: Company, rng: Random) -> None:
    """Set the blocks' thresholds from simulated plays, in place, and drop the effects that nothing reads."""
    crowd = _Crowd(company, rng)
    crowd.waiting[blocks[0][0]] = [_Player([0.0] * len(crowd.index), set()) for _ in range(_CROWD)]
    for block in blocks[:-1]:
        crowd.cross(block)
    _prune(blocks, company)


class _Player:
    __slots__ = ("seen", "values")

    def __init__(self, values: list[float], seen: set[Node]) -> None:
        self.values = values
        self.seen = seen


class _Crowd:
    def __init__(self, company: Company, rng: Random) -> None:
        self.rng = rng
        self.axes = [trait.axis for trait in company.traits]
        self.holders = [*(person.id for person in company.cast), PLAYER]
        cells = [Cell(holder, axis) for holder in self.holders for axis in self.axes]
        self.index = {cell: n for n, cell in enumerate(cells)}
        # Players by the scene that they go to next; under None, those for whom one is to be selected.
        self.waiting: dict[Node | None, list[_Player]] = defaultdict(list)
        self.reads: Counter[str] = Counter()
        self.tuned: set[Node] = set()
        self.nudges: dict[Result, list[tuple[int, float, float]]] = {}
        self.earned = 0
        self.earning = rng.uniform(0.0, 0.3)

    def cross(self, block: Block) -> None:
        if block[0].kind == "storylet":
            self._storylets(block[:-1], block[-1])
            block = block[-1:]
        while any(self.waiting.get(node) for node in block):
            for node in block:
                if players := self.waiting.pop(node, None):
                    self._play(node, players)
        if not self.tuned.issuperset(block):
            raise TuningError

    def _storylets(self, pool: list[Node], closer: Node) -> None:
        arrivals = self.waiting[None]
        for n, node in enumerate(pool):
            holder = self._holder(node)
            node.priority = (Cell(holder, self.rng.choice(self.axes)), self.rng.choice((1, -1)))
            # The first has no gate, so that no play finds the pool empty.
            if n and self.rng.random() < 0.7:
                above = self.rng.random() < 0.5
                # Only a gate that means "has shown this trait" can be put into words in the scene.
                test = self._split([holder], arrivals, 0.55 if above else 0.45, side=1 if above else -1)
                node.gate = test and test._replace(above=above)
        offers = [(node, self.index[node.priority[0]], node.priority[1]) for node in pool if node.priority]
        while players := self.waiting.pop(None, None):
            for player in players:
                best, top = closer, LAST_RESORT
                for node, cell, sign in offers:
                    priority = sign * player.values[cell]
                    if priority > top and node not in player.seen and (not node.gate or self._holds(node.gate, player)):
                        best, top = node, priority
                self.waiting[best].append(player)
            for node in pool:
                if chosen := self.waiting.pop(node, None):
                    self._play(node, chosen)
        if not self.tuned.issuperset(pool):
            raise TuningError

    def _play(self, node: Node, players: list[_Player]) -> None:
        first_visit = node not in self.tuned
        if first_visit:
            self.tuned.add(node)
            # Last first: the secret has the fewest cells to choose from.
            for option in reversed(node.options):
                self._condition(node, option, players)
                for result in option.results:
                    self.nudges[result] = [(self.index[cell], 1 - abs(by), by) for cell, by in result.changes]
        if node.kind == "hearing":
            return
        gated = any(option.gate or option.unless_seen for option in node.options)
        chance, nudges, waiting = self.rng.random, self.nudges, self.waiting
        turns = []
        for player in players:
            options = [option for option in node.options if self._open(option, player)] if gated else node.options
            option = options[int(chance() * len(options))]
            turns.append((player, self._result(option, player) if option.results[0].when else option.results[0]))
        if first_visit:
            turns += self._stand_ins(node, players, {result.next for _, result in turns})
        for player, result in turns:
            values = player.values
            for n, kept, amount in nudges[result]:
                values[n] = values[n] * kept + amount
            player.seen.add(node)
            waiting[result.next].append(player)

    def _stand_ins(self, node: Node, players: list[_Player], reached: set[Node | None]) -> list[tuple[_Player, Result]]:
        """A copy of a player for each way on that chance left untaken, so that no later scene lacks a crowd."""
        turns = []
        for option in node.options:
            for result in option.results:
                if result.next not in reached:
                    able = (one for one in players if self._open(option, one) and self._result(option, one) is result)
                    if player := next(able, None):
                        turns.append((_Player(player.values.copy(), player.seen.copy()), result))
        return turns

    def _condition(self, node: Node, option: Option, players: list[_Player]) -> None:
        move = option.move
        if move is None or not (option.earned or len(option.results) > 1):
            return
        if node.kind != "hearing":
            test = self._split([self._holder(node)], players, self.rng.uniform(0.35, 0.65))
            tests: tuple[Test, ...] = (test,) if test else ()
            # A gate must leave two options open.
            spare = len(node.options) > 2 and not any(other.earned for other in node.options)
            if test and spare and (self.earned < _FEWEST_EARNED or self.rng.random() < self.earning):
                self.earned += 1
                option.earned = True
                del option.results[1:]
        elif option is node.options[-1]:
            tests = self._secret(len(node.options), players)
        else:
            holders = self.holders[:1] if move.reads == "suspect" else self.holders[1:]
            tests = self._verdict(holders, players, move.odds + self.rng.uniform(-0.08, 0.08))
        if option.earned:
            option.gate = tests
        elif tests:
            option.results[0].when = tests
        else:
            # Nobody here has formed an opinion yet, and the player gets the benefit of the doubt.
            del option.results[1:]

    def _secret(self, choices: int, players: list[_Player]) -> tuple[Test, ...]:
        share = min(0.5, max(0.25, self.rng.uniform(0.06, 0.12) * choices))
        test = self._split(self.holders[:1], players, share, side=1)
        if test is None or not 0.18 <= sum(self._holds(test, player) for player in players) / len(players) <= 0.55:
            raise TuningError
        return (test,)

    def _verdict(self, holders: list[str], players: list[_Player], share: float) -> tuple[Test, ...]:
        """One test, or two where that lets a person or an axis matter that has not yet."""
        unread = sum(not self.reads[holder] for holder in holders if holder != PLAYER)
        count = 2 if unread > 1 or sum(not self.reads[axis] for axis in self.axes) > 1 else 1
        tests: list[Test] = []
        for _ in range(count):
            test = self._split(holders, players, share ** (1 / count), besides=[test.cell for test in tests])
            if test:
                tests.append(test)
                players = [player for player in players if self._holds(test, player)]
        if not tests:
            raise TuningError
        return tuple(tests)

    def _split(
        self, holders: list[str], players: list[_Player], share: float, side: int = 0, besides: Sequence[Cell] = ()
    ) -> Test | None:
        """A test that about this share of the players pass, on as little-read a cell as will give one."""
        cells = [Cell(holder, axis) for holder in holders for axis in self.axes]
        reads, chance = self.reads, self.rng.random
        cells.sort(key=lambda cell: 2 * bool(reads[cell.holder]) + min(reads[cell.axis], 2) + chance())
        best, least = None, 1.0
        for cell in cells:
            if cell not in besides:
                n = self.index[cell]
                miss, threshold = _cut(sorted([player.values[n] for player in players]), share, side)
                if miss < least:
                    best, least = Test(cell, threshold), miss
                if least < 0.15:
                    break
        if best:
            reads.update(best.cell)
        return best

    def _holder(self, node: Node) -> str:
        """Whose opinion counts in a scene. Walk-ons and crowds go by what the player is known to be."""
        return node.person.id if node.person and node.person.id else PLAYER

    def _holds(self, test: Test, player: _Player) -> bool:
        return (player.values[self.index[test.cell]] >= test.threshold) == test.above

    def _open(self, option: Option, player: _Player) -> bool:
        if option.gate:
            return self._passes(option.gate, player)
        if option.after_any:
            return not player.seen.isdisjoint(option.after_any)
        return option.unless_seen not in player.seen

    def _result(self, option: Option, player: _Player) -> Result:
        return option.results[0 if self._passes(option.results[0].when, player) else 1]

    def _passes(self, tests: tuple[Test, ...], player: _Player) -> bool:
        """For the tests of an option, which all look above their thresholds."""
        for cell, threshold, _ in tests:  # noqa: SIM110 (the innermost loop: a generator costs more than the test)
            if player.values[self.index[cell]] < threshold:
                return False
        return True


def _cut(values: list[float], share: float, side: int) -> tuple[float, float]:
    """How far the best threshold for these sorted values misses the share, and that threshold.

    `side` confines it to one side of zero. The miss is 1 if no threshold has values clear on both sides.
    """
    pivot = values[min(len(values) - 1, int(len(values) * (1 - share)))]
    best = (1.0, 0.0)
    for threshold in (round(pivot - 0.02, 2), round(pivot + 0.02, 2), 0.03, -0.03):
        between = values[0] + _CLEARANCE <= threshold <= values[-1] - _CLEARANCE
        if between and abs(threshold) > _CLEARANCE and threshold * side >= 0:
            miss = abs(1 - bisect_left(values, threshold) / len(values) - share)
            # "Thinks you bold" makes a better reason than "does not think you timid".
            best = min(best, (miss + (0.08 if threshold < 0 and not side else 0), threshold))
    return best


def _read_in(nodes: Iterable[Node]) -> set[Cell]:
    cells = set()
    for node in nodes:
        tests = [test for option in node.options for test in option.gate + option.results[0].when]
        cells.update([test.cell for test in tests])
        if node.gate:
            cells.add(node.gate.cell)
        if node.priority:
            cells.add(node.priority[0])
    return cells


def _prune(blocks: list[Block], company: Company) -> None:
    later: set[Cell] = set()
    for block in reversed(blocks[1:]):
        # In a hub or a pool any scene may follow any other.
        unordered = block[0].kind in ("hub", "storylet")
        for node in reversed(block):
            read = later | _read_in(other for other in block if other is not node) if unordered else later
            for result in (result for option in node.options for result in option.results):
                result.changes = [change for change in result.changes if change[0] in read]
            later |= _read_in([node])
    # The shortest stories have too few conditions to read everyone on every axis. The opening still moves the rest.
    for holder in (PLAYER, *(person.id for person in company.cast)):
        if all(cell.holder != holder for cell in later):
            later.add(Cell(holder, company.traits[0].axis))
    for trait in company.traits:
        if all(cell.axis != trait.axis for cell in later):
            later.add(Cell(PLAYER, trait.axis))
    for option in blocks[0][0].options:
        option.results[0].changes = [change for change in option.results[0].changes if change[0] in later]
