"""Every trainer, by name."""

from training.agent.trainer import TRAINER as AGENT
from training.generator.trainer import TRAINER as GENERATOR
from training.shakespeare.trainer import TRAINER as SHAKESPEARE
from training.trainer import AnyTrainer

_ALL: tuple[AnyTrainer, ...] = (GENERATOR, SHAKESPEARE, AGENT)
TRAINERS = {trainer.name: trainer for trainer in _ALL}
