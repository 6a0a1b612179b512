"""From a world to ink, inkle's scripting language, as source that plays alike and can be edited."""

from narrative_assets.conversion.ink.writer import to_ink

__all__ = ["to_ink"]
