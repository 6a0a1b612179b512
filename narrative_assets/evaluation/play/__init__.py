"""Worlds as games with a hidden state and a goal: for Gymnasium, and as a chat."""
