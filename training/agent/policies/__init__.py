"""The policies: random play, an oracle, a small network, and language models."""
