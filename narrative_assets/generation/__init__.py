"""Configs, and the writers that turn them into stories."""
