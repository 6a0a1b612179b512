"""What a verdict is measured against: the weights, the threshold, and what the story was asked to be."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

Weight = Annotated[float, Meta(ge=0, le=1000)]


class Weights(Struct, frozen=True, forbid_unknown_fields=True):
    valid_json: Weight = 1.0
    schema_valid: Weight = 2.0
    structural_completeness: Weight = 1.0
    effect_diversity: Weight = 0.5
    secret_paths: Weight = 0.5
    multiple_endings: Weight = 0.5
    prose: Weight = 0.5

    @property
    def total(self) -> float:
        return float(sum(astuple(self)))


SCORE_NAMES: tuple[str, ...] = Weights.__struct_fields__


class Rubric(Struct, frozen=True, forbid_unknown_fields=True):
    """A world is accepted if it passes every gate and its reward is at least `threshold`."""

    threshold: Annotated[float, Meta(ge=0)] = 5.0
    weights: Weights = Weights()

    def __post_init__(self) -> None:
        if self.threshold > self.weights.total:
            raise ValueError(
                f"no world can reach the threshold {self.threshold}: the weights sum to {self.weights.total}"
            )


class Brief(Struct, frozen=True):
    """The counts and themes that a world should meet. The defaults hold for a world without a config."""

    characters: int = 2
    encounters: int = 5
    spools: int = 2
    endings: int = 0
    themes: tuple[str, ...] = ()
