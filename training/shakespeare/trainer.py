"""The declaration of the shakespeare trainer."""

from training.settings import RunSettings
from training.trainer import Trainer

TRAINER = Trainer("shakespeare", "A character model trained by reward alone.", RunSettings, {}, ())
