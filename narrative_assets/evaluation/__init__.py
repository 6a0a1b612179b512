"""Measuring writers: rollouts on held-out configs, their metrics, and the reward that trainers use."""
