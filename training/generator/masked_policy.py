"""The policy under the grammar: log-probabilities over the tokens that sampling could have drawn, and no others.

Over the whole vocabulary they would be those of another policy, and the gradient would go on teaching brackets.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import trl
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from narrative_assets.errors import NarrativeError
from narrative_assets.llm.backends.sampling import Model
from narrative_assets.llm.grammar.automaton import Reading
from narrative_assets.llm.grammar.masks import TokenGrammar

# A long reply's logits would fill a card, so they are worked out this many at a time, and again for the gradient.
_LOGITS_AT_ONCE = 2**25


def log_probabilities(grammar: TokenGrammar, head: Any, hidden: Tensor, reply: Tensor, temperature: float) -> Tensor:
    """Give two rows: each token's log-probability under its mask, and the entropy there.

    `hidden` holds the network's last state before each token of the reply, and `head` makes logits of it.
    """

    def scored(history: Sequence[list[Reading]], states: Tensor, tokens: Tensor) -> Tensor:
        logits = head(states).float() / temperature
        masks = np.stack([grammar.mask(readings)[: logits.shape[1]] for readings in history])
        forbidden = torch.from_numpy(~masks).to(logits.device)
        logs = logits.masked_fill(forbidden, -torch.inf).log_softmax(-1)
        with torch.no_grad():
            entropy = -(logs.exp() * logs.masked_fill(forbidden, 0)).sum(-1)
        return torch.stack([logs.gather(1, tokens[:, None])[:, 0], entropy])

    history, step = grammar.history(reply.tolist()), max(1, _LOGITS_AT_ONCE // grammar.size)
    if len(reply) <= step:
        return scored(history, hidden, reply)
    parts = (slice(first, first + step) for first in range(0, len(reply), step))
    return torch.cat(
        [checkpoint(partial(scored, history[part]), hidden[part], reply[part], use_reentrant=False) for part in parts],
        1,
    )


class MaskedTrainer(trl.GRPOTrainer):  # type: ignore[misc]
    """TRL's trainer, with the policy, the old policy and the KL penalty's reference all taken under the grammar."""

    def __init__(self, policy: Model, *arguments: Any, **options: Any) -> None:
        super().__init__(policy.network, *arguments, **options)
        self._policy = policy

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: Tensor,
        attention_mask: Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_aux_loss: bool = False,
        **_: Any,
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        network, rows, aux_losses = self.accelerator.unwrap_model(model), [], []
        routing = {"output_router_logits": True} if compute_aux_loss else {}
        size, start = batch_size or len(input_ids), input_ids.shape[1] - logits_to_keep
        for tokens, present in zip(torch.split(input_ids, size), torch.split(attention_mask, size), strict=True):
            with self.accelerator.autocast():
                hidden, output = _last_states(model, network, input_ids=tokens, attention_mask=present, **routing)
                aux_losses += [output.aux_loss] if compute_aux_loss else []
                for states, row, length in zip(hidden, tokens, present[:, start:].sum(1).tolist(), strict=True):
                    found = log_probabilities(
                        self._policy.draft_grammar,
                        network.get_output_embeddings(),
                        states[start - 1 : start - 1 + length],
                        row[start : start + length],
                        self.temperature,
                    )
                    rows.append(torch.nn.functional.pad(found, (0, logits_to_keep - length)))
        logs, entropies = torch.stack(rows, 1)
        return logs, entropies.detach(), torch.stack(aux_losses).mean() if aux_losses else None


def _last_states(model: Any, network: Any, **inputs: Any) -> tuple[Tensor, Any]:
    """Run the model through its wrappers, which share gradients between processes, and catch its decoder's output."""
    caught: list[Tensor] = []
    with network.get_decoder().register_forward_hook(lambda _, __, output: caught.append(output[0])):
        output = model(**inputs, use_cache=False, logits_to_keep=1)
    with torch.no_grad():
        plain = network.get_output_embeddings()(caught[0][:, -1:]).float()
    if not torch.allclose(plain, output.logits.float(), rtol=0.02, atol=0.02, equal_nan=True):
        raise NarrativeError(
            "This model scales or caps its logits, which the masked update cannot do. Set training.grammar=false."
        )
    return caught[0], output
