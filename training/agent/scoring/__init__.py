"""How alternatives are scored: their predictions, and the credit for what followed."""
