"""How a trainer is declared. Dagster makes a job of it, with an op for each step, and the command runs that job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from training.footprint import Need
from training.runs import Results, Run
from training.settings import S


@dataclass(frozen=True)
class Trainer(Generic[S]):
    """Declares a trainer. A step's name and docstring are its op's, and it imports torch only in its body.

    A step that has returned is not run again. One that was cut short is, and picks up with `Run.resume`.
    The last checkpoint that the steps save is the run's result. `needs` maps each module to the extra that has it.
    `memory` estimates its stages from the settings, whether the device is an accelerator, and whether it has bfloat16.
    """

    name: str
    description: str
    settings: type[S]
    presets: Mapping[str, S]
    steps: tuple[Callable[[Run[S]], Results], ...]
    needs: Callable[[S], Mapping[str, str]] = lambda _: {"torch": "train", "safetensors": "train"}
    memory: Callable[[S, bool, bool], Sequence[Need]] | None = None

    @property
    def asset(self) -> str:
        """The name of the Dagster asset for its checkpoint."""
        return f"{self.name}_checkpoint"

    @property
    def job(self) -> str:
        """The name of its Dagster job."""
        return f"train_{self.name}"


AnyTrainer = Trainer[Any]
