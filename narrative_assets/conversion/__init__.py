"""From a world in any dialect to a file that the editor opens whole and plays as we do."""

from narrative_assets.conversion.converter import Conversion, convert, losses

__all__ = ["Conversion", "convert", "losses"]
