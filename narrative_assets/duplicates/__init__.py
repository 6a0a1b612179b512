"""Finding the worlds that repeat one another, and splitting a corpus so that they stay together."""
