"""The rules of play: compiled for work, and in plain Python as their reference."""
