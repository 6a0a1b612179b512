"""Writes a balanced draft back into the file that it came from, so that a diff shows only the numbers."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from narrative_assets.storyworld.drafts.schema import Draft

_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')


def patched(source: bytes, document: Any, draft: Draft) -> bytes:
    """Put a draft's conditions into the source that was parsed as `document`.

    A source that is more than plain JSON, such as a model's reply, gives the draft alone, indented.
    """
    try:
        is_plain = json.loads(source.decode("utf-8-sig")) == document
    except ValueError:
        is_plain = False
    pairs = list(_strings(document, msgspec.to_builtins(draft)))
    # A key that is written twice leaves more strings in the source than in the document.
    if not is_plain or len(_STRING.findall(source)) != len(pairs):
        return msgspec.json.format(msgspec.json.encode(draft), indent=2) + b"\n"
    pending = iter(pairs)

    def swap(found: re.Match[bytes]) -> bytes:
        old, new = next(pending)
        return found[0] if old == new else json.dumps(new, ensure_ascii=b"\\u" in found[0]).encode()

    return _STRING.sub(swap, source)


def _strings(old: Any, new: Any) -> Iterator[tuple[str, str]]:
    """Yield each key and string of a document in file order, with the one that the new draft has there."""
    if isinstance(old, dict):
        for key, value in old.items():
            yield key, key
            yield from _strings(value, new.get(key, value))
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            yield from _strings(*pair)
    elif isinstance(old, str):
        yield old, new
