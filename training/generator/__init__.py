"""A model that writes storyworld drafts, reinforced against the judge."""
