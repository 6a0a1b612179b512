"""State transitions, sampled plays, property arcs and the outcomes of choices, measured by play."""
