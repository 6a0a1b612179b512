"""Asking a language model: the client, its cache of replies, its limits and budget, and the back ends."""
