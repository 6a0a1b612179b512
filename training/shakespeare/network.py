"""The policy: embeddings of n-grams, under a reader that looks both ways and a writer that looks back.

The reader alone restores, at all positions at once. From the first writing phase on, the writer adds its logits one
character at a time, and in pure noise it is alone.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.optimization import Muon
from training.shakespeare.contexts import Context, Tracker, hashed
from training.shakespeare.counts import look_up
from training.shakespeare.curriculum import FIRST_WRITING, PHASES
from training.shakespeare.decisions import CONDITIONS, copy_of, draw, is_writing, possible
from training.shakespeare.settings import Shape
from training.shakespeare.text import Alphabet

# The offsets of the characters that the reader embeds together. A hole lets an n-gram survive a wrong character.
_PATTERNS = (
    (0,),
    (-1, 0),
    (-1, 0, 1),
    (-2, -1, 0, 1),
    (-2, -1, 0, 1, 2),
    (-1, 1),
    (-2, -1, 1),
    (-1, 1, 2),
    (-2, -1, 1, 2),
    (-3, -2, -1, 1),
    (-1, 1, 2, 3),
)
_REACH = 3
_DILATIONS = (1, 2, 1, 3)
# The writer's features come in groups, each of which is summed: characters, the word so far, and what lies behind it.
_GROUPS, _GROUP = 3, 5
_FEATURES = len(_PATTERNS) + _GROUPS * _GROUP
_TRUST_SCALE = 10
_NO_KEY = torch.iinfo(torch.long).max
# Most rows are met seldom, so they take far larger steps than the dense weights do.
_TABLE_RATE, _DAMPING = 50, 1e-9


def _read_keys(noisy: Tensor, nothing: int) -> list[Tensor]:
    shifted = functional.pad(noisy, (_REACH, _REACH), value=nothing).unfold(-1, noisy.shape[-1], 1).unbind(-2)
    return [hashed(*(shifted[_REACH + offset] for offset in each), kind) for kind, each in enumerate(_PATTERNS)]


def _written_keys(past: Context) -> list[Tensor]:
    """The first four are the reader's own n-grams, so that what restoring has taught serves writing."""
    characters = past.character4, past.character3, past.character2, past.character1
    shared = [hashed(*characters[3 - kind :], kind) for kind in range(4)]
    spelled = hashed(past.prefix, past.gap)
    paired, between = hashed(spelled, past.word1), past.gap * (past.prefix == 0)
    own = [
        hashed(past.column, between),
        past.prefix,
        spelled,
        paired,
        hashed(paired, past.gap1, past.word2),
        past.column,
        hashed(past.word1, past.gap),
        hashed(past.word2, past.gap1),
        past.word3,
        past.opener,
        past.sentence_length,
    ]
    return shared + [hashed(key, kind) for kind, key in enumerate(own, len(_PATTERNS))]


class _Block(nn.Module):
    """A gated residual layer. With a dilation it also sees the position that far to each side."""

    def __init__(self, width: int, hidden: int, dilation: int = 0) -> None:
        super().__init__()
        self.dilation = dilation
        self.expand = nn.Linear(3 * width if dilation else width, 2 * hidden)
        self.contract = nn.Linear(hidden, width, bias=False)
        nn.init.zeros_(self.contract.weight)

    def forward(self, states: Tensor) -> Tensor:
        seen = _normed(states)
        if reach := self.dilation:
            padded = functional.pad(seen, (0, 0, reach, reach))
            seen = torch.cat([padded[:, : -2 * reach], seen, padded[:, 2 * reach :]], -1)
        gate, signal = self.expand(seen).chunk(2, -1)
        return states + self.contract(functional.silu(gate) * signal)  # type: ignore[no-any-return]


class Network(nn.Module):
    """The n-gram policy. `keys` is its vocabulary of n-grams, and each kind has one more row for all unknown ones."""

    keys: Tensor
    first_sequential_phase = FIRST_WRITING

    def __init__(self, shape: Shape, alphabet: Alphabet) -> None:
        super().__init__()
        self.shape, self.nothing, self._alphabet = shape, alphabet.nothing, alphabet
        width, size = shape.width, alphabet.nothing + 1
        self.register_buffer("keys", torch.full((shape.ngrams,), _NO_KEY))
        self.table = nn.Parameter(torch.zeros(shape.ngrams + _FEATURES, width))
        self.characters = nn.Embedding(size, width)
        self.conditions = nn.Embedding(CONDITIONS, width)
        dilations = (_DILATIONS[layer % len(_DILATIONS)] for layer in range(shape.layers))
        self.reader = nn.Sequential(*(_Block(width, shape.hidden, dilation) for dilation in dilations))
        self.decide = nn.Linear(width, 2 * size)
        self.trust = nn.Embedding(CONDITIONS, 1)
        self.recall = nn.Linear(_GROUPS * width, 2 * width)
        self.writer = nn.Sequential(*(_Block(2 * width, 2 * shape.hidden) for _ in range(max(1, shape.layers // 4))))
        self.propose = nn.Linear(2 * width, size)
        nn.init.normal_(self.conditions.weight, std=0.1)
        for layer in (self.trust, self.decide, self.propose):
            nn.init.zeros_(layer.weight)

    def choose_ngrams(self, codes: Tensor, past: Context) -> None:
        """Make the commonest n-grams of a text the vocabulary. Their embeddings stay 0: only reward fills them."""
        features = _read_keys(codes, self.nothing) + _written_keys(past)[4:]
        kinds = [torch.unique(each, return_counts=True) for each in features]
        keys, counts = (torch.cat(each) for each in zip(*kinds, strict=True))
        kept = keys[counts.topk(min(len(keys), len(self.keys))).indices]
        self.keys[: len(kept)] = kept.sort().values

    def forward(self, noisy: Tensor, conditions: Tensor, written: Tensor, contexts: Tensor) -> Tensor:
        """Return the logits, [window, position, 2, code]. Of what was written, it needs only the contexts."""
        logits = self._read(noisy, conditions)
        if len(rows := _writing(conditions)):
            proposed = self._propose(Context.of(contexts[rows]))
            logits = logits.index_add(0, rows, torch.stack([torch.zeros_like(proposed), proposed], 2))
        return possible(logits, conditions)

    @torch.no_grad()
    def write(self, noisy: Tensor, conditions: Tensor, temperatures: Tensor) -> Tensor:
        """Decode the decisions, [window, position, 2]. Temperature 0 is greedy."""
        logits, heat = possible(self._read(noisy, conditions), conditions), temperatures.clamp(min=1e-6)
        written = draw((logits / heat[:, None, None, None]).softmax(-1))
        if len(rows := _writing(conditions)):
            tracker = Tracker(self._alphabet, noisy.device)
            past, heat, columns = tracker.start(len(rows)), heat[rows, None], []
            for read in logits[rows, :, 1].unbind(1):
                columns.append(draw(((read + self._propose(past)) / heat).softmax(-1)))
                past = tracker.advance(past, columns[-1])
            written[rows] = copy_of(torch.stack(columns, 1), self.nothing)
        return written

    def _read(self, noisy: Tensor, conditions: Tensor) -> Tensor:
        logits = self.table.new_zeros(*noisy.shape, 2, self.nothing + 1)
        # Pure noise says nothing, and a model that looked at it would only have to learn that.
        if not len(rows := (conditions // 2 < len(PHASES) - 1).nonzero()[:, 0]):
            return logits
        noisy, conditions = noisy[rows], conditions[rows, None]
        states = self._embedded(_read_keys(noisy, self.nothing), 0, len(_PATTERNS))
        states = self.reader(states + self.characters(noisy) + self.conditions(conditions))
        # How far to trust the character shown is one number, which would take the blocks long to learn for each code.
        trust = _TRUST_SCALE * self.trust(conditions).expand(-1, noisy.shape[1], -1)
        read = self.decide(_normed(states)).scatter_add(-1, self.nothing + 1 + noisy[..., None], trust)
        return logits.index_copy(0, rows, read.unflatten(-1, (2, -1)))

    def _propose(self, past: Context) -> Tensor:
        states = self.recall(self._embedded(_written_keys(past), len(_PATTERNS), _GROUP))
        return self.propose(_normed(self.writer(states)))  # type: ignore[no-any-return]

    def _embedded(self, features: list[Tensor], first_kind: int, group: int) -> Tensor:
        """Sum the embeddings of each group of features, and set the sums side by side."""
        keys = torch.stack(features, -1)
        found, known = look_up(self.keys, keys)
        unknown = len(self.keys) + first_kind + torch.arange(len(features), device=keys.device)
        rows, table = torch.where(known, found, unknown), self.table.data
        if torch.is_grad_enabled():
            # The gradient then has one row for each n-gram of the batch, and none for the rest of the table.
            used, rows = torch.unique(rows, return_inverse=True)
            table = functional.embedding(used, self.table, sparse=True)
        return functional.embedding_bag(rows.view(-1, group), table, mode="sum").view(*keys.shape[:-1], -1)


class SparseMuon(Muon):
    """Muon, with Adagrad by rows for a table whose gradient is sparse."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the rows that have a gradient, and then the dense weights, whose gradient is clipped first."""
        others = self.param_groups[1]
        for table in (each for each in others["params"] if each.grad is not None and each.grad.is_sparse):
            state = self.state[table]
            if not state:
                state.update(step=torch.zeros(()), squares=table.new_zeros(len(table)))
            # Coalescing is slow, and the additions below need none.
            rows, gradient = table.grad._indices()[0], table.grad._values()
            squares = state["squares"].index_add_(0, rows, gradient.square().mean(1))
            steps = -_TABLE_RATE * others["lr"] * (squares[rows] + _DAMPING).rsqrt()
            table.index_add_(0, rows, gradient * steps[:, None])
            table.grad = None
        nn.utils.clip_grad_norm_([weight for group in self.param_groups for weight in group["params"]], 1.0)
        return super().step(closure)


def _writing(conditions: Tensor) -> Tensor:
    return is_writing(conditions).nonzero()[:, 0]


def _normed(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[-1:])
