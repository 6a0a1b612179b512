"""Charts and pages of worlds and of the corpus."""
