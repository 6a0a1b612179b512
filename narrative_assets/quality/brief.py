"""What a story was asked to be."""

from msgspec import Struct


class Brief(Struct, frozen=True):
    """The counts and themes that a world should meet. The defaults hold for a world without a config."""

    characters: int = 2
    encounters: int = 5
    spools: int = 2
    endings: int = 0
    themes: tuple[str, ...] = ()
    setting: str = ""
    axes: tuple[str, ...] = ()
