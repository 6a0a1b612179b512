"""State transitions, sampled plays and property arcs, measured by rehearsal."""
