"""The trainers and what they share. Declaring a trainer imports no torch; only running its steps does."""
