"""GRPO's two pieces, for the trainers that have loops of their own."""

import torch
from torch import Tensor


def group_advantages(rewards: Tensor, dim: int = -1, scaled: bool = True) -> Tensor:
    """Each reward against the others of its group, which lies along `dim`. A group of equals teaches nothing."""
    centred = rewards - rewards.mean(dim, keepdim=True)
    return centred / (rewards.std(dim, correction=0, keepdim=True) + 1e-4) if scaled else centred


def clipped_loss(log_odds: Tensor, sampled_log_odds: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """The loss of each action, whose log-probability was `sampled_log_odds` when it was drawn."""
    ratio = (log_odds - sampled_log_odds.detach()).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
