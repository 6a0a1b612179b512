"""The policies: a small network, and language models."""
