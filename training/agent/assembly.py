"""Builds the policy, its learner and its scorer as the settings ask. Each imports only what it needs."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from narrative_assets.errors import NarrativeError
from narrative_assets.store.files import write_bytes
from training.agent.games.arcade import needs_textworld
from training.agent.memory import Memory
from training.agent.playing import Player
from training.agent.policies.baselines import Oracle, RandomPolicy
from training.agent.scoring.vrcli import CachedScorer, Scorer, WordScorer
from training.agent.selection import Selector
from training.agent.settings import AgentSettings
from training.agent.timings import Timings
from training.agent.turns import Learner, Policy

if TYPE_CHECKING:
    import torch

    from narrative_assets.llm.backends.sampling import Model
    from training.agent.policies.small import SmallPolicy
    from training.agent.server import InferenceClient

_MEMORY_FILE = "memory.json"


def needs(settings: AgentSettings) -> dict[str, str]:
    by_model = settings.policy.kind != "small" or settings.rewards.scorer == "local"
    modules = ("torch", "safetensors", *(("transformers", "peft", "llguidance") if by_model else ()))
    return dict.fromkeys(modules, "train") | ({"textworld": "textworld"} if needs_textworld(settings.games) else {})


def baselines(settings: AgentSettings) -> dict[str, Player]:
    return {"random": _player(settings, RandomPolicy()), "oracle": _player(settings, Oracle())}


def trained(settings: AgentSettings, folder: Path) -> Player:
    """A server's weights have not changed, so what was learned from its replies plays in this process."""
    if settings.policy.kind == "endpoint":
        settings = replace(settings, policy=replace(settings.policy, kind="local"))
    return Agent(settings, folder).player


def _player(settings: AgentSettings, policy: Policy, memory: Memory | None = None) -> Player:
    switches = settings.improvements
    return Player(settings, policy, memory or Memory(switches), Selector(switches), Timings(switches.timings))


class Agent:
    """A new agent, or the one in a checkpoint's folder."""

    def __init__(self, settings: AgentSettings, folder: Path | None = None) -> None:
        self._settings, self._folder = settings, folder
        self.memory = Memory(settings.improvements)
        if folder is not None:
            try:
                self.memory.restore(msgspec.json.decode((folder / _MEMORY_FILE).read_bytes()))
            except (OSError, msgspec.MsgspecError) as error:
                raise NarrativeError(f"Cannot read {folder / _MEMORY_FILE} ({error}). Restore it.") from None

    def save(self, folder: Path) -> None:
        self.learner.save(folder)
        write_bytes(folder / _MEMORY_FILE, msgspec.json.encode(self.memory.state()))

    @cached_property
    def player(self) -> Player:
        return _player(self._settings, self._policy(), self.memory)

    @cached_property
    def learner(self) -> Learner:
        if self._settings.policy.kind == "small":
            return self._small
        from training.agent.policies.lora import LoraLearner

        return LoraLearner(self._model, self._settings.learning)

    @cached_property
    def scorer(self) -> Scorer:
        switches, scorer = self._settings.improvements, self._uncached_scorer()
        return CachedScorer(scorer) if switches.score_cache else scorer

    def _uncached_scorer(self) -> Scorer:
        kind, batched = self._settings.rewards.scorer, self._settings.improvements.batched_perplexity
        if kind == "local":
            from training.agent.scoring.model_scorer import ModelScorer

            return ModelScorer(self._settings.policy.model, self._model, batched)
        if kind == "endpoint":
            from training.agent.scoring.endpoint_scorer import EndpointScorer

            return EndpointScorer(self._server, batched)
        return WordScorer()

    def _policy(self) -> Policy:
        settings = self._settings.policy
        if settings.kind == "local":
            from training.agent.policies.local import LocalPolicy

            return LocalPolicy(self._model, settings, self._settings.improvements.concurrent_alternatives)
        if settings.kind == "endpoint":
            from training.agent.policies.endpoint import EndpointPolicy

            return EndpointPolicy(self._server, settings)
        return self._small

    @cached_property
    def _small(self) -> "SmallPolicy":
        from training.agent.policies.small import SmallPolicy

        return SmallPolicy(self._settings.learning, self.memory.expectation, self._device, self._folder)

    @cached_property
    def _model(self) -> "Model":
        from training import language_models

        settings = self._settings.policy
        trained = self._folder is not None and settings.kind != "small"
        model = language_models.load(str(self._folder) if trained else settings.model, self._device)
        if not model.tokenizer.chat_template:
            raise NarrativeError(f"The model {settings.model} has no chat template. Use an instruction-tuned one.")
        model = language_models.with_lora(model, settings.lora_rank, 2 * settings.lora_rank)
        model.network.to(self._device)
        return model

    @cached_property
    def _server(self) -> "InferenceClient":
        from training.agent.server import InferenceClient

        return InferenceClient(self._settings)

    @cached_property
    def _device(self) -> "torch.device":
        from training.devices import choose_device

        return choose_device(self._settings.device)
