"""Asking a model: servers, checkpoints, retries, the journal of replies and the cap on spending."""
