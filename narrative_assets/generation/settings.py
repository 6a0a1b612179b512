"""The `[writer]` table of narrative.toml."""

from typing import Literal

from msgspec import Struct


class WriterSettings(Struct, frozen=True, forbid_unknown_fields=True):
    name: Literal["procedural"] = "procedural"
