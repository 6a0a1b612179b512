"""A checksum inside each Parquet file, so that it stays valid wherever the file is copied or restored to."""

import hashlib
import re
from pathlib import Path

_PREFIX, _BLANK = b"narrative-sha256:", b"0" * 16
_CHECKSUM = re.compile(_PREFIX + rb"([0-9a-f]{16})")
# The metadata to write a file with. The checksum is the hash of the file while this blank stands in its place.
BLANK_CHECKSUM = {"seal": (_PREFIX + _BLANK).decode()}


def with_checksum(data: bytes) -> bytes:
    """Put the hash of a Parquet file in the place of its blank checksum."""
    before, _, after = data.rpartition(_PREFIX + _BLANK)
    return before + _PREFIX + _digest(data) + after


def fails_checksum(path: Path) -> bool:
    """Say whether a file has changed since it was written. One without a checksum passes."""
    found = _stated(data := path.read_bytes())
    return found is not None and found[1] != _digest(data[: found.start(1)] + _BLANK + data[found.end(1) :])


def has_checksum(path: Path) -> bool:
    """Say whether a file states a checksum, as one that another program wrote does not."""
    return _stated(path.read_bytes()) is not None


def _stated(data: bytes) -> re.Match[bytes] | None:
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    # The last one, since the footer also quotes values of the columns.
    *_, found = (None, *_CHECKSUM.finditer(data, max(footer, 0)))
    return found


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest()[: len(_BLANK)].encode()
