"""A language model in this process as a policy."""

import json
import random
import re

import llguidance
import torch

from narrative_assets.errors import NarrativeError
from narrative_assets.llm.backends.sampling import Model, Row, decode, draw_token
from training.agent.games.interface import Game
from training.agent.prompts import messages_for
from training.agent.replies import Reply, written
from training.agent.settings import PolicySettings
from training.agent.turns import Alternative, Situation

# Short, or a small model would run out of tokens before its command.
_PHRASE = r'[A-Za-z][^<"\\\x00-\x1f]{0,99}'


class LocalPolicy:
    def __init__(self, model: Model, settings: PolicySettings, concurrent: bool) -> None:
        self._model, self._settings, self._concurrent = model, settings, concurrent

    def begin(self, game: Game) -> None: ...

    def propose(self, situation: Situation, count: int) -> list[Alternative]:
        model, prompt = self._model, self._model.prompt(messages_for(situation))
        if (room := model.room(prompt, self._settings.max_tokens)) < 1:
            raise NarrativeError(f"A prompt of {len(prompt):,} tokens fills the context of {self._settings.model}.")
        rows = [Row(index, prompt, room, self._grammar(situation)) for index in range(count)]
        randoms = [torch.Generator().manual_seed(random.getrandbits(62)) for _ in rows]
        entropies: list[list[float]] = [[] for _ in rows]

        def draw(live: list[Row], logits: torch.Tensor) -> list[int]:
            for row, entropy in zip(live, torch.special.entr(logits.softmax(-1)).sum(-1).tolist(), strict=True):
                entropies[row.index].append(entropy)
            pairs = zip(live, logits.cpu(), strict=True)
            return [draw_token(row, own, self._settings.temperature, randoms[row.index]) for row, own in pairs]

        model.network.eval()
        for batch in [rows] if self._concurrent else [[row] for row in rows]:
            list(decode(model, batch, draw))
        texts = model.tokenizer.batch_decode([row.written for row in rows], skip_special_tokens=True)
        return [Alternative.of(text, own) for text, own in zip(texts, entropies, strict=True)]

    def _grammar(self, situation: Situation) -> llguidance.LLMatcher | None:
        if not self._settings.constrained:
            return None
        quoted = (
            json.dumps(each, ensure_ascii=False)[1:-1].replace("<", "\\u003c") for each in situation.view.commands
        )
        form = _literal(written(Reply("PHRASE", "PHRASE", "COMMAND", "PHRASE")))
        pattern = form.replace("PHRASE", _PHRASE).replace("COMMAND", f"({'|'.join(map(_literal, quoted))})")
        return llguidance.LLMatcher(self._model.vocabulary, llguidance.LLMatcher.grammar_from_regex(pattern))


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
