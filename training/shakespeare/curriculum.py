"""Six phases of rising corruption. Each weighs the reward's levels its own way, and the next opens on evidence."""

from collections import deque
from statistics import fmean
from typing import Any, NamedTuple

from training.shakespeare.settings import CurriculumSettings


class Phase(NamedTuple):
    """A level of corruption, with the reward's weights.

    They are for n-grams, words, phrases, reconstruction and confidence, and then for syntax, form and novelty.
    """

    focus: str
    corruption: float
    weights: tuple[float, ...]


PHASES = (
    Phase("bigrams", 0.1, (0.06, 0.0, 0.0, 0.6, 0.01, 0.0, 0.0, 0.0)),
    Phase("words", 0.3, (0.02, 0.04, 0.0, 0.6, 0.01, 0.0, 0.0, 0.0)),
    Phase("phrases", 0.5, (0.05, 0.1, 0.05, 0.6, 0.01, 0.0, 0.0, 0.0)),
    Phase("syntax", 0.7, (0.02, 0.02, 0.02, 0.4, 0.01, 2.5, 1.0, 0.1)),
    Phase("semantic", 0.9, (0.0, 0.02, 0.02, 0.2, 0.01, 2.5, 2.0, 0.2)),
    Phase("shakespeare", 1.0, (0.0, 0.02, 0.02, 0.0, 0.01, 2.5, 2.0, 0.4)),
)
# From here on too little of the text is left to restore, so the policy writes, and the evidence is in the words.
FIRST_WRITING = 3
_LEAST_SHARE_ON_TRIAL = 0.35


class Curriculum:
    """Opens the phases in turn. `phase` is the newest, from 0. Earlier ones are rehearsed against forgetting."""

    def __init__(self, settings: CurriculumSettings) -> None:
        self._settings = settings
        self.phase = 0 if settings.enabled else len(PHASES) - 1
        self._evidence: deque[float] = deque(maxlen=settings.evidence)

    @property
    def shares(self) -> list[float]:
        """How much of a batch each open phase gets."""
        *earlier, own = self._settings.shares[: self.phase + 1]
        on_trial = self.phase < len(PHASES) - 1
        newest = max(_LEAST_SHARE_ON_TRIAL * on_trial, own / (own + sum(earlier)))
        return [*((1 - newest) * share / sum(earlier) for share in earlier), newest]

    def observe(self, gain: float) -> None:
        """Record a rollout's gain over copying, and open the next phase once the mean gain is high enough."""
        self._evidence.append(gain)
        enough = len(self._evidence) == self._settings.evidence and self.phase < len(PHASES) - 1
        if enough and fmean(self._evidence) >= self._settings.thresholds[self.phase] and fmean(self._evidence) > 0:
            self.phase += 1
            self._evidence.clear()

    def state(self) -> dict[str, Any]:
        """Return the phase and its evidence, for a checkpoint."""
        return {"phase": self.phase, "evidence": list(self._evidence)}

    def restore(self, state: dict[str, Any]) -> None:
        """Resume from what `state` returned."""
        self.phase = state["phase"]
        self._evidence = deque(state["evidence"], self._settings.evidence)
