"""The judge: diagnostics from play, scores, gates and the reward."""
