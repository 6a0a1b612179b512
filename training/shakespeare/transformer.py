"""The other policy: a causal transformer that walks along a corrupted text and writes the restored one.

At each position it sees the corrupted characters nearby and the last that it wrote.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.shakespeare.decisions import CONDITIONS, compacted, draw, last_characters, possible
from training.shakespeare.settings import Shape

_BEHIND, _AHEAD, _WRITTEN = 4, 4, 5
_EMBEDDING, _HEAD = 24, 16
_TRUST_SCALE = 20


class _Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.attend = nn.Linear(shape.width, 3 * shape.heads * _HEAD, bias=False)
        self.merge = nn.Linear(shape.heads * _HEAD, shape.width, bias=False)
        self.expand = nn.Linear(shape.width, 2 * shape.hidden)
        self.contract = nn.Linear(shape.hidden, shape.width, bias=False)
        for layer in (self.merge, self.contract):
            nn.init.zeros_(layer.weight)

    def forward(self, states: Tensor, bias: Tensor, cache: Tensor | None, place: int) -> Tensor:
        """`cache` is a ring of the last keys and values, which the one new position joins at `place`."""
        parts = self.attend(_normed(states)).unflatten(-1, (3, self.heads, _HEAD)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            cache[:, :, :, place] = parts[1:, :, :, 0]
        keys, values = parts[1:] if cache is None else cache
        attended = functional.scaled_dot_product_attention(parts[0], keys, values, bias)
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        gate, signal = self.expand(_normed(states)).chunk(2, -1)
        return states + self.contract(functional.silu(gate) * signal)  # type: ignore[no-any-return]


class Transformer(nn.Module):
    """The transformer. `nothing` is the code for no character, and so the size of the alphabet."""

    first_sequential_phase = 0

    def __init__(self, shape: Shape, nothing: int) -> None:
        super().__init__()
        self.shape, self.nothing = shape, nothing
        self.characters = nn.Embedding(nothing + 1, _EMBEDDING)
        self.conditions = nn.Embedding(CONDITIONS, shape.width)
        self.read = nn.Linear((_BEHIND + 1 + _AHEAD + _WRITTEN) * _EMBEDDING, shape.width, bias=False)
        self.blocks = nn.ModuleList(_Block(shape) for _ in range(shape.layers))
        self.decide = nn.Linear(shape.width, 2 * (nothing + 1))
        self.trust = nn.Embedding(CONDITIONS, 1)
        nn.init.zeros_(self.trust.weight)
        nn.init.normal_(self.conditions.weight, std=0.1)
        nn.init.zeros_(self.decide.weight)

    def forward(self, noisy: Tensor, conditions: Tensor, written: Tensor, contexts: Tensor) -> Tensor:
        """Return the logits, [window, position, 2, code], for each position of `written`, by teacher forcing."""
        stream, before = compacted(written, self.nothing)
        recent = last_characters(stream, before[..., 0], _WRITTEN, self.nothing)
        places = torch.arange(noisy.shape[1], device=noisy.device)
        return self._logits(self._nearby(noisy), recent, conditions, self._bias(places[:, None] - places), None, 0)

    @torch.no_grad()
    def write(self, noisy: Tensor, conditions: Tensor, temperatures: Tensor) -> Tensor:
        """Decode the decisions, [window, position, 2], one position at a time. Temperature 0 is greedy."""
        (count, length), shape, device = noisy.shape, self.shape, noisy.device
        nearby, recent = self._nearby(noisy), noisy.new_full((count, 1, _WRITTEN), self.nothing)
        caches = torch.zeros(shape.layers, 2, count, shape.heads, shape.window, _HEAD, device=device)
        slots, decisions = torch.arange(shape.window, device=device), []
        heat = temperatures.clamp(min=1e-6)[:, None, None]
        for place in range(length):
            distances = (place - slots) % shape.window
            bias = self._bias(distances.masked_fill(distances > place, -1)[None])
            logits = self._logits(nearby[:, place, None], recent, conditions, bias, caches, place % shape.window)
            decisions.append(draw((logits[:, 0] / heat).softmax(-1)))
            for code in decisions[-1][:, :, None, None].unbind(1):
                recent = torch.where(code == self.nothing, recent, torch.cat([recent[..., 1:], code], -1))
        return torch.stack(decisions, 1)

    def _nearby(self, noisy: Tensor) -> Tensor:
        return functional.pad(noisy, (_BEHIND, _AHEAD), value=self.nothing).unfold(1, _BEHIND + 1 + _AHEAD, 1)

    def _bias(self, distances: Tensor) -> Tensor:
        """Attention fades with distance (ALiBi) and ends at the window, so a text of any length can be written."""
        slopes = 0.5 ** torch.linspace(1, 4, self.shape.heads, device=distances.device)
        hidden = (distances < 0) | (distances >= self.shape.window)
        return (-slopes[:, None, None] * distances).masked_fill(hidden, -torch.inf)[None]

    def _logits(
        self, nearby: Tensor, recent: Tensor, conditions: Tensor, bias: Tensor, caches: Tensor | None, place: int
    ) -> Tensor:
        # Pure noise says nothing, and a model that looked at it would only have to learn that.
        nearby = nearby.masked_fill((conditions >= CONDITIONS - 2)[:, None, None], self.nothing)
        seen = self.characters(torch.cat([nearby, recent], -1)).flatten(2)
        states = self.read(seen) + self.conditions(conditions)[:, None]
        for layer, block in enumerate(self.blocks):
            states = block(states, bias, None if caches is None else caches[layer], place)
        logits: Tensor = self.decide(_normed(states)).unflatten(-1, (2, -1))
        # How far to trust the character shown is one number, which would take the blocks long to learn for each code.
        trust = _TRUST_SCALE * self.trust(conditions)[:, None].expand(-1, nearby.shape[1], -1)
        logits = torch.stack([logits[:, :, 0], logits[:, :, 1].scatter_add(-1, nearby[..., _BEHIND, None], trust)], 2)
        return possible(logits, conditions)


def _normed(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[-1:])
