"""Supervised training on drafts, with the loss on the draft alone."""

import math
import random
from typing import Any

import datasets
import torch
import transformers
import trl

from narrative_assets.errors import NarrativeError
from narrative_assets.llm.backends.sampling import Model
from narrative_assets.llm.types import Messages
from training.generator import hf_trainer
from training.generator.examples import GeneratorRun, load_examples
from training.generator.sft_data import SftDataset, WeightedLossTrainer, tokenize
from training.optimization import Muon
from training.state import set_up

STAGE = "warm_start"
_WEIGHT_DECAY = 0.01


def count_too_long(model: Model, conversations: list[Messages], longest: int) -> int:
    """Count the conversations that overflow the context. A base model skips them, and a new one sees them cut."""
    limit = model.room([], longest)
    count = sum(len(_tokens(model, conversation)) > limit for conversation in conversations)
    if conversations and count == len(conversations):
        raise NarrativeError(
            f"No draft fits in {limit:,} tokens. Raise inference.max_model_len, or ask for fewer encounters. "
            "For a pretrained base_model, start from --preset gpu."
        )
    return count


def count_beyond_reply(model: Model, conversations: list[Messages], limit: int) -> int:
    """Count the drafts that are longer than a reply may be. A model that learns from them is cut off, and earns 0."""
    drafts = (model.tokenizer(each[-1]["content"], add_special_tokens=False, verbose=False) for each in conversations)
    return sum(len(draft["input_ids"]) >= limit for draft in drafts)


def train(run: GeneratorRun) -> None:
    """Fine-tune the untrained model on the run's drafts."""
    device = set_up(run.settings)
    model = hf_trainer.starting_model(run, STAGE, device)
    hf_trainer.fit(run, STAGE, (_sft_trainer if run.settings.base_model else _scratch_trainer)(run, model, device))


def _tokens(model: Model, conversation: Messages) -> list[int]:
    whole = model.tokenizer.apply_chat_template(conversation, tokenize=False)
    return list(model.tokenizer(whole, add_special_tokens=False, verbose=False)["input_ids"])


def _sft_trainer(run: GeneratorRun, model: Model, device: torch.device) -> Any:
    rows, limit = [], model.room([], run.settings.inference.max_model_len)
    for conversation in load_examples(run).conversations:
        tokens, asked = _tokens(model, conversation), len(model.prompt(conversation[:-1]))
        if len(tokens) <= limit:
            rows.append({"input_ids": tokens, "labels": [-100] * asked + tokens[asked:]})
    validation, arguments = _plan(run, device, len(rows))
    return trl.SFTTrainer(
        model.network,
        trl.SFTConfig(**arguments, max_length=None),
        train_dataset=datasets.Dataset.from_list(rows[validation:]),
        eval_dataset=datasets.Dataset.from_list(rows[:validation]) if validation else None,
        processing_class=model.tokenizer,
    )


def _scratch_trainer(run: GeneratorRun, model: Model, device: torch.device) -> Any:
    settings, own, conversations = run.settings, run.settings.warm_start, load_examples(run).conversations
    drafts = tokenize(model.tokenizer, conversations, settings.scratch, settings.inference.max_model_len)
    random.Random(settings.seed).shuffle(drafts)
    validation, arguments = _plan(run, device, len(drafts))
    items = arguments["max_steps"] * own.batch_size
    config = transformers.TrainingArguments(
        **arguments,
        lr_scheduler_type="warmup_stable_decay",
        lr_scheduler_kwargs={"num_decay_steps": arguments["max_steps"] * 2 // 3, "decay_type": "linear"},
        train_sampling_strategy="sequential",
        remove_unused_columns=False,
        prediction_loss_only=True,
    )
    return WeightedLossTrainer(
        model.network,
        config,
        train_dataset=SftDataset(drafts[validation:], items, int(items * settings.scratch.openings), settings.seed),
        eval_dataset=SftDataset(drafts[:validation], validation, 0, settings.seed) if validation else None,
        processing_class=model.tokenizer,
        optimizers=(Muon(model.network, own.learning_rate, _WEIGHT_DECAY), None),
    )


def _plan(run: GeneratorRun, device: torch.device, drafts: int) -> tuple[int, dict[str, Any]]:
    """How many drafts to set aside, and the trainer's arguments."""
    own, validation = run.settings.warm_start, min(run.settings.logging.eval_examples, drafts // 10)
    steps = min(own.max_steps, math.ceil(own.num_train_epochs * (drafts - validation) / own.batch_size))
    return validation, hf_trainer.arguments(run, device, own, steps) | {
        "per_device_eval_batch_size": own.per_device_train_batch_size,
        "eval_strategy": "steps" if validation else "no",
        "eval_steps": own.eval_interval,
        "logging_steps": own.log_interval,
        "save_steps": own.save_interval,
    }
