"""From a world to a draft that a person can read and edit, and that plays alike."""

from narrative_assets.conversion.drafting.round_trip import to_draft

__all__ = ["to_draft"]
