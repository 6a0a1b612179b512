"""A request for a flat JSON object: its schema, its description, and the checks on a reply."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from narrative_assets.generation.copying import known_runs, share_in_runs
from narrative_assets.quality.language import words
from narrative_assets.storyworld.decoding import parse
from narrative_assets.storyworld.diagnostics import StoryworldError

_MOST_COPIED = 0.7
_IDENTIFIER = re.compile(r"\w+_\w+")
# Under a schema, a quotation mark that was meant to open a speech closes the string.
_BEFORE_SPEECH = re.compile(r"[,:] \Z")
# What a key and its punctuation take.
_KEY_TOKENS = 12


class BadReply(Exception):
    """A reply that is sent back, for the reason in the message. If no better one comes, a `usable` value will do."""

    def __init__(self, reason: str, usable: Any = None) -> None:
        super().__init__(reason)
        self.usable = usable


class Field(NamedTuple):
    """A key of the object. Its value is one of `options`, if it has any, and else a text of about `length` words."""

    key: str
    hint: str
    length: int = 8
    options: tuple[str, ...] = ()
    fewest_words: int = 1


def schema_of(fields: Sequence[Field]) -> dict[str, Any]:
    """Build a strict schema. It has no lengths, since some servers reject them and others then forbid escapes."""
    properties: dict[str, Any] = {
        field.key: {"type": "string"} | ({"enum": list(map(_literal, field.options))} if field.options else {})
        for field in fields
    }
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _literal(option: str) -> str:
    """OpenAI and Ollama reject a value that needs an escape. A reply is matched to its option by its words."""
    return " ".join(option.replace('"', "'").replace("\\", " ").split())


def limit_of(fields: Sequence[Field]) -> int:
    """Give the tokens that a reply may take at the default `passage_tokens`."""
    return sum(_KEY_TOKENS + 3 * field.length for field in fields) + _KEY_TOKENS


def read_form(reply: str, fields: Sequence[Field], earlier: Iterable[str] = ()) -> dict[str, str]:
    """Take each field's value from a reply. Raises BadReply, also for a text that repeats another or an earlier one."""
    try:
        found = parse(reply)
    except StoryworldError as error:
        raise BadReply(error.diagnostics[0].message) from None
    found = found if isinstance(found, Mapping) else {}
    values = {field.key: _value(found, field) for field in fields}
    if broken := next((field.key for field in fields if _BEFORE_SPEECH.search(found[field.key])), None):
        raise BadReply(f"{broken} breaks off where speech begins; put speech in 'single quotes'", values)
    known = known_runs([*earlier, *(field.hint for field in fields)])
    texts = [field for field in fields if field.fewest_words > 1]
    said = [words(values[field.key]) for field in texts]
    for number, field in enumerate(texts):
        if said[number] in said[:number]:
            raise BadReply(f"{field.key} is the same as {texts[said.index(said[number])].key}")
    for field in texts:
        if share_in_runs([values[field.key]], known) > _MOST_COPIED:
            raise BadReply(f"{field.key} repeats what has been said; write something new", values)
        known |= known_runs([values[field.key]])
    return values


def _value(found: Mapping[str, object], field: Field) -> str:
    given = found.get(field.key)
    if not isinstance(given, str):
        raise BadReply(f"the object needs the key {field.key}, with a string")
    text = re.sub(r"[^\S\n]+", " ", given.replace("**", "")).strip()
    if field.options:
        chosen = next((option for option in field.options if words(option) == words(text)), None)
        if chosen is None:
            raise BadReply(f"{field.key} must be one of: {'; '.join(field.options)}")
        return text if text in field.options else chosen
    if len(words(text)) < field.fewest_words or (field.fewest_words > 1 and _IDENTIFIER.fullmatch(text)):
        raise BadReply(f"{field.key} needs {'a whole sentence' if field.fewest_words > 2 else 'more words'}")
    # A small model puts a comma or nothing in place of the full stop before a closing quotation mark.
    text = text.rstrip(",:") or text
    return text + "." if field.fewest_words > 1 and " " in text and text[-1].isalnum() else text
