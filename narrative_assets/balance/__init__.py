"""Moves a world's thresholds as little as it can, so that the odds of its endings fall within a range."""

from narrative_assets.balance.balancer import Balance, Change, balance

__all__ = ["Balance", "Change", "balance"]
