"""The grammar of drafts, which knows the draft so far, and the masks that it puts on a model's tokens."""
