"""GRPO or CISPO against the judge, through TRL."""

import math
import os
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import datasets
import torch
import trl

from narrative_assets.errors import NarrativeError
from narrative_assets.evaluation.reward import verdicts
from narrative_assets.llm.backends.sampling import Model, Row, continuations, decode, likely_tokens, nucleus
from narrative_assets.llm.grammar.drafts import BEGINNING
from narrative_assets.llm.types import Messages
from training.generator import hf_trainer
from training.generator.examples import GeneratorRun, environment_of, load_examples
from training.generator.masked_policy import MaskedTrainer
from training.generator.settings import GeneratorSettings, Training
from training.state import set_up

STAGE = "reinforced"


def train(run: GeneratorRun) -> None:
    """Reinforce the previous stage's model on the run's prompts."""
    settings, device = run.settings, set_up(run.settings)
    model, prompts = hf_trainer.starting_model(run, STAGE, device), load_examples(run).prompts
    count, by_vllm = settings.environment.num_examples, settings.inference.engine == "vllm"
    # TRL takes no step with fewer prompts than fill one.
    repeats = math.ceil(settings.training.batch_size / settings.training.group_size / count)
    trained_on, validation = prompts[:count] * repeats, prompts[count:]

    def reward(completions: Any, brief: Any, log_metric: Callable[[str, float], None], **_: Any) -> list[float]:
        found = verdicts(completions, brief, environment_of(run).settings.rubric)
        log_metric("accepted", fmean(verdict.accepted for verdict in found))
        for name in found[0].scores:
            log_metric(name, fmean(verdict.scores[name] for verdict in found))
        return [verdict.reward for verdict in found]

    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    make = partial(MaskedTrainer, model) if settings.masked else partial(trl.GRPOTrainer, model.network)
    trainer = make(
        reward,
        grpo_config(run, device),
        train_dataset=datasets.Dataset.from_list(trained_on),
        eval_dataset=datasets.Dataset.from_list(validation) if validation else None,
        processing_class=model.tokenizer,
        optimizers=(None if settings.base_model else _optimizer(model.network, settings), None),
        rollout_func=None if by_vllm else partial(_roll_out, model, settings),
    )
    hf_trainer.fit(run, STAGE, trainer)


def grpo_config(run: GeneratorRun, device: torch.device) -> Any:
    """Translate the run's settings into TRL's."""
    settings, own = run.settings, run.settings.training
    return trl.GRPOConfig(
        **hf_trainer.arguments(run, device, own, own.num_iterations),
        loss_type=own.algorithm,
        epsilon=own.clip_range,
        epsilon_high=own.weight_cap if own.algorithm == "cispo" else own.clip_range,
        beta=own.kl_coef,
        num_generations=own.group_size,
        num_iterations=own.steps_per_batch,
        temperature=own.temperature,
        top_p=own.top_p,
        max_completion_length=own.max_tokens,
        num_generations_eval=1,
        per_device_eval_batch_size=own.batch_size // settings.processes,
        eval_strategy="steps" if settings.logging.eval_examples else "no",
        eval_steps=settings.logging.eval_interval,
        logging_steps=settings.logging.log_interval,
        save_steps=settings.logging.save_interval,
        use_vllm=settings.inference.engine == "vllm",
        vllm_mode="colocate",
        # Asleep, vLLM leaves the whole card to the update.
        vllm_enable_sleep_mode=True,
        # TRL's default multiplies the ratios of a reply's tokens, and over thousands of them that is 0 or masked.
        vllm_importance_sampling_mode="token_truncate",
        vllm_tensor_parallel_size=settings.inference.tensor_parallel_size,
        vllm_gpu_memory_utilization=settings.inference.gpu_memory_utilization,
        vllm_max_model_length=settings.inference.max_model_len,
    )


def _optimizer(network: Any, settings: GeneratorSettings) -> torch.optim.Optimizer:
    """Adam for a model from scratch, without the tokens' rows: a few thousand rewards could only add noise to those.

    The last norm's gains scale the logits. They move as one, and at a rate of their own.
    """
    for table in (network.get_input_embeddings(), network.get_output_embeddings()):
        table.requires_grad_(False)
    gains = network.model.embedding_norm.weight
    gains.register_hook(lambda gradient: gradient.mean().expand_as(gradient).clone())
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in network.parameters() if weight.requires_grad and weight is not gains]},
        {"params": [gains], "lr": settings.scratch.sharpening_rate},
    ]
    return torch.optim.Adam(groups, settings.training.learning_rate)


def _roll_out(model: Model, settings: GeneratorSettings, chats: list[Messages], trainer: Any) -> dict[str, Any]:
    """`generate` keeps a reply that has ended in its batch until the longest has. The writer's decoder does not."""
    own, prompts = settings.training, [model.prompt(chat) for chat in chats]
    longest = max(prompts, key=len)
    limit = min(own.max_tokens, model.room(longest, settings.inference.max_model_len - len(longest)))
    if limit < 1:
        raise NarrativeError(f"A prompt of {len(longest):,} tokens fills the context. Raise inference.max_model_len.")

    def draw(logits: torch.Tensor) -> torch.Tensor:
        probs = (logits / own.temperature).softmax(-1)
        if not (probs.numel() and probs.isfinite().all()):
            raise NarrativeError(
                f"Training stopped after step {trainer.state.global_step} of {STAGE}, where the model's odds are not "
                "finite. Try a lower learning rate."
            )
        return nucleus(probs, own.top_p)

    training, at_once = model.network.training, settings.inference.batch_size
    model.network.eval()
    batches = (prompts[first : first + at_once] for first in range(0, len(prompts), at_once))
    if own.min_p:
        drawn = [each for batch in batches for each in with_candidates(model, batch, limit, draw, own)]
        replies = [reply for reply, _ in drawn]
        pairs = zip(prompts, drawn, strict=True)
        trainer.candidates[training] = {(*prompt, *reply): candidates for prompt, (reply, candidates) in pairs}
    else:
        replies = [reply for batch in batches for reply in continuations(model, batch, limit, draw, own.grammar)]
    model.network.train(training)
    return {"prompt_ids": prompts, "completion_ids": replies, "logprobs": None}


def with_candidates(
    model: Model, prompts: list[list[int]], limit: int, draw: Callable[[torch.Tensor], torch.Tensor], own: Training
) -> list[tuple[list[int], list[torch.Tensor]]]:
    """Sample a reply to each prompt with min-p. Give its tokens, and the candidates from which each was drawn."""
    readings = [BEGINNING] if own.grammar else None
    rows = [Row(index, prompt, model.room(prompt, limit), readings=readings) for index, prompt in enumerate(prompts)]
    candidates: list[list[torch.Tensor]] = [[] for _ in rows]

    def among_likely(row: Row, logits: torch.Tensor) -> int:
        candidates[row.index].append(likely := likely_tokens(model, row, logits, own.temperature, own.min_p))
        return int(likely[0 if len(likely) == 1 else draw(logits[None, likely])[0]])

    for _ in decode(model, rows, lambda live, logits: list(map(among_likely, live, logits.cpu()))):
        pass
    return [(row.written, candidates[row.index]) for row in rows]
