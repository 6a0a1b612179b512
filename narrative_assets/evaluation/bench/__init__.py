"""A chat model's score on the questions and as a player."""
