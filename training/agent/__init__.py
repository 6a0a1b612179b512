"""An agent that plays text games."""
