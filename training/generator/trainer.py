"""The declaration of the generator trainer."""

from training.settings import RunSettings
from training.trainer import Trainer

TRAINER = Trainer(
    "generator", "A model that writes storyworld drafts, reinforced against the judge.", RunSettings, {}, ()
)
