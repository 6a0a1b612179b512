"""The Writer protocol, and the writers that implement it."""
