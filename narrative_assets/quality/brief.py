"""What a story was asked to be."""

from msgspec import Struct


class Brief(Struct, frozen=True):
    """The request that a world should answer. The defaults hold for a world without a config, and are minimums.

    A count is to be met exactly if it is not the default, or if the brief has a setting or axes, as a config's has.
    """

    characters: int = 2
    encounters: int = 5
    spools: int = 2
    endings: int = 0
    themes: tuple[str, ...] = ()
    setting: str = ""
    axes: tuple[str, ...] = ()
