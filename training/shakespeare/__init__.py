"""A character model trained by reward alone."""
