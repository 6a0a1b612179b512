"""Supervised training on drafts, with the loss on the draft alone."""

import math
from typing import Any

import datasets
import transformers
import trl

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.models.sampling import Model
from narrative_assets.generation.prompts import Messages
from training.devices import set_up
from training.generator import fitting
from training.generator.examples import GeneratorRun, gathered
from training.muon import Muon

STAGE = "warm_start"
_WEIGHT_DECAY = 0.01


class _SmallModelTrainer(trl.SFTTrainer):  # type: ignore[name-defined,misc]
    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """TRL's fused head saves memory that a small vocabulary does not need, and takes 1.7 times as long on a CPU."""
        return transformers.Trainer.compute_loss(self, model, inputs, return_outputs, num_items_in_batch)


def encoded(model: Model, conversations: list[Messages], longest: int) -> list[dict[str, list[int]]]:
    """Those that fit the context."""
    rows, limit = [], model.room([], longest)
    for conversation in conversations:
        whole = model.tokenizer.apply_chat_template(conversation, tokenize=False)
        tokens = model.tokenizer(whole, add_special_tokens=False, verbose=False)["input_ids"]
        if len(tokens) <= limit:
            asked = len(model.prompt(conversation[:-1]))
            rows.append({"input_ids": tokens, "labels": [-100] * asked + tokens[asked:]})
    if conversations and not rows:
        raise NarrativeError(
            f"No draft fits in {limit:,} tokens. Raise inference.max_model_len, or ask for fewer encounters."
        )
    return rows


def train(run: GeneratorRun) -> None:
    settings, own = run.settings, run.settings.warm_start
    device = set_up(settings)
    model = fitting.starting_model(run, STAGE, device)
    rows = encoded(model, gathered(run).conversations, settings.inference.max_model_len)
    aside = min(settings.logging.eval_examples, len(rows) // 10)
    steps = min(own.max_steps, math.ceil(own.num_train_epochs * (len(rows) - aside) / own.batch_size))
    config = trl.SFTConfig(
        **fitting.arguments(run, device, own.batch_size, own.per_device_train_batch_size),
        max_steps=steps,
        max_length=None,
        learning_rate=own.learning_rate,
        warmup_steps=own.warmup_steps,
        per_device_eval_batch_size=own.per_device_train_batch_size,
        eval_strategy="steps" if aside else "no",
        eval_steps=own.eval_interval,
        logging_steps=own.log_interval,
        save_steps=own.save_interval,
    )
    optimizer = None if settings.base_model else Muon(model.network, own.learning_rate, _WEIGHT_DECAY)
    trainer = (trl.SFTTrainer if settings.base_model else _SmallModelTrainer)(
        model.network,
        config,
        train_dataset=datasets.Dataset.from_list(rows[aside:]),
        eval_dataset=datasets.Dataset.from_list(rows[:aside]) if aside else None,
        processing_class=model.tokenizer,
        optimizers=(optimizer, None),
    )
    fitting.fit(run, STAGE, trainer)
