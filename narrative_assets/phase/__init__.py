"""The phase encoding of a world's dynamics, its index, and the queries on both."""
