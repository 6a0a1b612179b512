"""The declaration of the agent trainer."""

from training.settings import RunSettings
from training.trainer import Trainer

TRAINER = Trainer("agent", "An agent that plays text games.", RunSettings, {}, ())
