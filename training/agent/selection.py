"""Which alternative of a group is executed."""

import math
import random
from collections import deque
from collections.abc import Sequence
from itertools import accumulate

from training.agent.settings import Improvements
from training.agent.turns import Alternative, Turn

_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 1.0, 0.1
_FIRST_THRESHOLD = 0.1
# Beyond this the most confident would always be taken, and the others never tried.
_HIGHEST_THRESHOLD = 0.7
_LEAST_EVIDENCE, _MOST_EVIDENCE = 50, 1000
_ADAPTATION = 0.1


class Selector:
    """The most confident, if its mean entropy is under `threshold`. If not, training draws one by confidence."""

    def __init__(self, improvements: Improvements) -> None:
        self._improvements = improvements
        self.threshold = _FIRST_THRESHOLD
        self.evidence: deque[tuple[float, float]] = deque(maxlen=_MOST_EVIDENCE)
        self.share_done = 0.0

    @property
    def temperature(self) -> float:
        done = self.share_done if self._improvements.annealing else 1.0
        return _FIRST_TEMPERATURE + (_LAST_TEMPERATURE - _FIRST_TEMPERATURE) * done

    def choose(self, alternatives: Sequence[Alternative], exploring: bool) -> int | None:
        """None if none is well formed."""
        usable = [place for place, each in enumerate(alternatives) if each.reply is not None]
        best = max(usable, key=lambda place: alternatives[place].confidence, default=None)
        if best is None or not exploring or alternatives[best].entropy < self.threshold:
            return best
        return random.choices(
            usable, [math.exp(alternatives[place].confidence / self.temperature) for place in usable]
        )[0]

    def adapt(self, turns: Sequence[Turn]) -> None:
        """Move the threshold toward the entropy under which choices have done most above what was expected of them."""
        if not self._improvements.adaptive_threshold:
            return
        self.evidence += (
            (turn.alternatives[turn.chosen].entropy, turn.surprise) for turn in turns if turn.chosen is not None
        )
        if len(self.evidence) >= _LEAST_EVIDENCE:
            entropies, surprises = zip(*sorted(self.evidence), strict=True)
            usual = sum(surprises) / len(surprises)
            gains = list(accumulate((each - usual for each in surprises), initial=0.0))
            best = min((0.0, *entropies)[gains.index(max(gains))], _HIGHEST_THRESHOLD)
            self.threshold += _ADAPTATION * (best - self.threshold)
