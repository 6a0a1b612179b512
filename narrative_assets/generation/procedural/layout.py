"""The shape of a story: an opening, an inquiry, the suspect's admission, its aftermath, a hearing and the endings.

The config's structure decides how the scenes of the inquiry and the aftermath are joined.
"""

import itertools
from random import Random

from narrative_assets.generation.configs import FEWEST_SCENES, Config
from narrative_assets.generation.procedural.dealer import Dealer
from narrative_assets.generation.procedural.library import Stage, library
from narrative_assets.generation.procedural.plan import Company, Node, Option, Person, Result

# A stretch of scenes that play enters once and never returns to. Acts are made of whole blocks.
Block = list[Node]

_SPINE_BLOCKS = 4
_ALWAYS = ("exposed", "mended")


def lay_out(config: Config, company: Company, rng: Random) -> list[Block]:
    """Build a story's scenes, as blocks in the order of play."""
    layout = _Layout(company, rng)
    free = config.encounters - config.endings - FEWEST_SCENES
    if free:
        free -= 1
        # Scenes that stand alone make sure of a block for every act.
        alone = max(0, config.spools - _SPINE_BLOCKS)
        joined = free - alone
        early = round(joined * rng.uniform(0.4, 0.65))
        if joined < 6:
            # Too few to show the structure twice: one stage gets at least three scenes, and the inquiry at least one.
            early = joined if joined < 4 else rng.choice((1, joined))
        layout.stage(config.structure, "early", early, alone // 2)
        layout.single(layout.dealer.staged(library().turn, company.cast[0]))
        layout.stage(config.structure, "late", joined - early, alone - alone // 2)
    layout.finish(config.endings)
    _divide(layout.blocks, config.spools, rng)
    return layout.blocks


class _Layout:
    def __init__(self, company: Company, rng: Random) -> None:
        self.company = company
        self.rng = rng
        self.dealer = Dealer(company, rng)
        self.last = self.dealer.opening()
        self.blocks: list[Block] = [[self.last]]
        # Options that lead nowhere yet, and storylets that wait for the scene that will end them.
        self.loose = list(self.last.options)
        self.pool: list[Node] = []

    def stage(self, structure: str, stage: Stage, count: int, alone: int) -> None:
        add = {
            "branch-and-merge": self._layer,
            "hub": self._hub,
            "storylets": self._storylets,
            "parallel-threads": self._threads,
        }[structure]
        while count:
            count -= add(stage, count)
        for _ in range(alone):
            self._alone(stage)

    def single(self, node: Node) -> None:
        """A scene that every play passes through."""
        if self.pool:
            node.after = self.last
            for storylet in self.pool:
                storylet.before = node
        else:
            self._join(self.loose, [node])
        self.blocks.append([*self.pool, node])
        self.last, self.loose, self.pool = node, list(node.options), []

    def finish(self, count: int) -> None:
        content, rng = library(), self.rng
        names = list(_ALWAYS)
        if count > 3 or (count == 3 and rng.random() < 0.5):
            names.append("truth")
        others = [beat.id for beat in content.endings if beat.id not in (*_ALWAYS, "truth")]
        names += rng.sample(others, count - len(names))
        hearing = self.dealer.node(content.hearing)
        hearing.kind = "hearing"
        secret = self.dealer.node(self.company.secret, self.company.cast[0])
        secret.kind = "secret"
        endings = {beat.id: self.dealer.node(beat) for beat in content.endings if beat.id in names}
        for ending in endings.values():
            ending.kind = "ending"

        # The plea is always there, and every other ending brings the one move that can lead to it.
        plea, *rest = (move for move in content.hearing.moves if move.to in names and move.otherwise_to in names)
        plain = [move for move in rest if move.to in _ALWAYS and move.otherwise_to in _ALWAYS]
        moves = [plea, *(move for move in rest if move not in plain)]
        moves += rng.sample(plain, max(0, rng.choice((2, 3, 3)) - len(moves)))
        rng.shuffle(moves)
        for move in moves:
            results = [Result(next=endings[move.to]), Result(False, next=endings[move.otherwise_to])]
            hearing.options.append(Option(move, results))
        if len(self.blocks) < _SPINE_BLOCKS or rng.random() < 0.5:
            hearing.options.append(Option(content.surety, [Result(next=endings[content.surety.to])], earned=True))
        hearing.options.append(Option(content.summons, [Result(next=secret)], earned=True))
        secret.options = [
            Option(move, [Result(next=endings[move.to])]) for move in content.revelation.moves if move.to in names
        ]
        self.single(hearing)
        self.blocks.append([secret, *endings.values()])

    def _alone(self, stage: Stage) -> int:
        self.single(self.dealer.scene(stage))
        return 1

    def _layer(self, stage: Stage, most: int) -> int:
        """Scenes side by side, of which a play sees one, or none if its choice skips the layer."""
        narrowest = 2 if len(self.blocks[-1]) == 1 else 1
        width = min(most, len(self.loose), self.rng.randint(narrowest, 3))
        layer = [self.dealer.scene(stage) for _ in range(width)]
        skipping = []
        if len(self.loose) > max(width, 2) and self.rng.random() < 0.3:
            skipping.append(self.loose.pop(self.rng.randrange(len(self.loose))))
        self._join(self.loose, layer)
        self.blocks.append(layer)
        self.loose = [*(option for node in layer for option in node.options), *skipping]
        return width

    def _hub(self, stage: Stage, most: int) -> int:
        """Errands that each lead back to one scene, which can be left after the first of them."""
        if most < 3:
            return self._alone(stage)
        hub, lanes = self._crossroads(stage, most, self.rng.randint(4, 7), threaded=False)
        hub.kind = "hub"
        for option, lane in zip(hub.options, lanes, strict=True):
            option.unless_seen = lane[0]
            self._join(lane[-1].options, [hub])
        self.loose = [self.dealer.option(move, None) for move in hub.beat.moves]
        for option in self.loose:
            option.after_any = tuple(lane[0] for lane in lanes)
        hub.options += self.loose
        return len(self.blocks[-1])

    def _threads(self, stage: Stage, most: int) -> int:
        """Lines of scenes that each follow one person, with a few crossings from one line to the next."""
        if most < 3:
            return self._alone(stage)
        fork, lanes = self._crossroads(stage, most, self.rng.randint(7, 13), threaded=True)
        fork.kind = "fork"
        for lane, beside in zip(lanes, lanes[1:] + lanes[:1], strict=True):
            for node, crossing in zip(lane[:-1], beside[1:], strict=False):
                if self.rng.random() < 0.3:
                    self._join([self.rng.choice(node.options)], [crossing])
        self.loose = [option for lane in lanes for option in lane[-1].options]
        return len(self.blocks[-1])

    def _crossroads(self, stage: Stage, most: int, size: int, *, threaded: bool) -> tuple[Node, list[list[Node]]]:
        """A scene whose options each set off down a lane of scenes."""
        size = most if most - size < 3 else size
        head = self.dealer.hub(stage)
        self._join(self.loose, [head])
        count = min(size - 1, self.rng.choice((2, 2, 3) if threaded else (2, 3, 3, 3)))
        lengths = [1] * count
        for n in range(size - 1 - count):
            lengths[n % count if self.rng.random() < 0.7 else self.rng.randrange(count)] += 1
        cast = self.rng.sample(self.company.cast, len(self.company.cast))
        people: list[Person | None] = [*(cast if threaded else ()), None, None, None]
        places = self.rng.sample([at for at in self.company.setting.places if at != head.place], count)
        lanes = []
        for length, person, place in zip(lengths, people, places, strict=False):
            lane = [self.dealer.scene(stage, person) for _ in range(length)]
            lane[0].place = place
            head.options.append(Option(None, [Result(next=lane[0])]))
            for node, onward in itertools.pairwise(lane):
                self._join(node.options, [onward])
            lanes.append(lane)
        # Step by step across the lanes, so that a crossing always leads to a later scene.
        self.blocks.append([head, *(lane[n] for n in range(max(lengths)) for lane in lanes if n < len(lane))])
        return head, lanes

    def _storylets(self, stage: Stage, most: int) -> int:
        """Scenes that nothing links to: the state decides which of them come, and in what order."""
        if self.pool:
            return self._alone(stage)
        size = self.rng.randint(3, 6)
        self.pool = [self.dealer.scene(stage) for _ in range(most if most - size < 3 else size)]
        for node in self.pool:
            node.kind, node.after = "storylet", self.last
        return len(self.pool)

    def _join(self, options: list[Option], targets: list[Node]) -> None:
        start = self.rng.randrange(len(targets))
        for n, option in enumerate(options):
            for result in option.results:
                astray = not result.favourable and self.rng.random() < 0.4
                result.next = targets[(start + n + astray) % len(targets)]


def _divide(blocks: list[Block], acts: int, rng: Random) -> None:
    """Share the blocks among the acts, and have each way into a new act open it and close the last."""
    # The secret and the endings are an act of their own only if there are no other blocks to spare.
    span = max(acts, len(blocks) - 1)
    shift = rng.random() * (span - acts) / span
    for n, block in enumerate(blocks):
        for node in block:
            node.act = min(acts - 1, int(n * acts / span + shift))
    for block, following in itertools.pairwise(blocks):
        for node in block:
            for result in (result for option in node.options for result in option.results):
                target = result.next or (node if node.kind == "storylet" else following[0])
                if target.act != node.act:
                    result.opens, result.closes = target.act, node.act
