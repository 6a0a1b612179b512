"""Finds and parses the JSON in a file, or in a reply as a model sends it."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from narrative_assets.storyworld.diagnostics import StoryworldError, refusal
from narrative_assets.storyworld.page import PAGE_DATA, PAGE_WITHOUT_DATA, from_page
from narrative_assets.storyworld.text_files import check_size, decode_text, unless_binary

MAX_DEPTH = 200

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ESCAPE = re.compile(rb'\\[\\"]')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")] = 1
_STEPS[list(b"]}")] = -1
_OBJECT_START = re.compile(r"""\{\s*(?:["'}]|\w+\s*:|/[/*]|```|$)""")
_THOUGHT = re.compile(r"<(think|thinking|reasoning)>", re.IGNORECASE)
_THOUGHT_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_CUT_TAIL = re.compile(
    r"""\s*(?:-?[\d.eE+-]*|[a-z]{1,4}|\\?u[0-9a-fA-F]{0,4}(?:\\u?[0-9a-fA-F]{0,4})?|\\)\s*(?:```.*)?""", re.DOTALL
)
_MOST_FRAGMENTS = 20_000
_MOST_BROKEN_FRAGMENTS = 100
# Broken JSON that is longer than this is the answer itself, not a remark about it.
_LONGEST_REMARK = 500


def parse(source: str | bytes) -> Any:
    """Parse the one JSON document in the source, ignoring whatever surrounds it."""
    documents = _documents(source)
    if len(documents) > 1:
        raise refusal("several-worlds", f"there are {len(documents)} storyworlds here")
    return documents[0]


def split(data: bytes) -> list[bytes]:
    """Split JSON Lines, an array or a chat into one part per world. Any other file is its own only part.

    JSON Lines are split without being decoded or parsed, so that a bad line spoils only itself.
    """
    try:
        check_size(len(data))
        # UTF-16 and UTF-32 have zero bytes, and cannot be cut at the byte of a line feed.
        narrow = decode_text(data).encode() if b"\0" in data[:4096] else data.removeprefix(codecs.BOM_UTF8)
        lines = [line for line in narrow.split(b"\n") if line.strip() and not line.startswith(b"```")]
        if _are_json_lines(lines):
            return lines
        documents = _documents(decode_text(data))
    except StoryworldError:
        return [data]  # Whoever reads it will meet the same fault, and report it.
    return [msgspec.json.encode(document) for document in documents] if len(documents) > 1 else [data]


def _are_json_lines(lines: list[bytes]) -> bool:
    """Tell whether most lines begin an object that no comma follows, as one would inside a larger object."""
    endings = [line.rstrip()[-1:] for line in lines if line.startswith(b"{")]
    most = len(endings) > max(1, len(lines) // 2)
    return most and (endings[0] == b"}" or endings.count(b"}") > endings.count(b",") + endings.count(b"["))


def _documents(source: str | bytes) -> list[Any]:
    check_size(len(source))
    data = source.encode(errors="replace") if isinstance(source, str) else bytes(source)
    try:
        document = _strict(data)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        text = data.decode().removeprefix("\ufeff") if isinstance(source, str) else decode_text(data)
        return _in_page(unless_binary(text)) or _search(text)
    return _worlds_in(document) or [document]


def _in_page(text: str) -> list[Any]:
    """The world of an exported page. The interpreter around it is full of braces, so it is not searched for."""
    if "storyworld_data" not in text:
        return []
    if start := PAGE_DATA.search(text):
        found = next(_fragments(text, start.end()))[1]
        if isinstance(found, StoryworldError):
            raise found
        return [from_page(found)] if _is_world(found) else []
    if PAGE_WITHOUT_DATA.search(text):
        raise refusal("exported-page", "this is the editor's web page, but its story is in storyworld_data.js")
    return []


def _strict(data: bytes) -> Any:
    try:
        document = msgspec.json.decode(data)
    except RecursionError:
        raise _too_deep() from None
    unescaped = _ESCAPE.sub(b"", data) if b"\\" in data else data
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
    outside_strings = np.cumsum(marks == ord('"'), dtype=np.uint8) & 1 == 0
    if marks.size and np.cumsum(_STEPS[marks] * outside_strings, dtype=np.int32).max() > MAX_DEPTH:
        raise _too_deep()
    return document


def _is_world(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    parts = value.get("encounters", value.get("scenes"))
    return isinstance(parts, list) and any(isinstance(part, dict) for part in parts)


def _worlds_in(document: Any) -> list[Any]:
    """The document if it is a world; else the worlds that it wraps, as in {"storyworld": ...} or [...]."""
    if _is_world(document):
        return [document]
    if isinstance(document, list):
        return document if any(map(_is_world, document)) else []
    return [value for value in document.values() if _is_world(value)] if isinstance(document, dict) else []


def _search(text: str) -> list[Any]:
    """Find the JSON among fences, thoughts and chatter by parsing, so that backticks in prose do no harm."""
    fragments = list(_fragments(text, _after_thought(text)))
    stories = [n for n, (_, found) in enumerate(fragments) if any(map(_has_choices, _worlds_in(found)))]
    faults = [(n, size, found) for n, (size, found) in enumerate(fragments) if isinstance(found, StoryworldError)]
    if stories:
        for n, size, fault in faults:
            # What is broken before the answer is a sketch of it. After it, the world that was found is the sketch.
            if n > stories[-1] and size > _LONGEST_REMARK:
                raise fault
        return [world for n in stories for world in _worlds_in(fragments[n][1])]
    if faults:
        # The objects that follow a syntax error are that document's parts, and must not stand in for it.
        raise next((fault for _, size, fault in faults if size > _LONGEST_REMARK), faults[0][2])
    if not fragments:
        raise refusal("no-json", "there is no JSON object here" if text.strip() else "it is empty")
    return [max(fragments, key=lambda fragment: fragment[0])[1]]


def _fragments(text: str, position: int) -> Iterator[tuple[int, Any]]:
    """The length of each thing that starts like an object, and the object or the reason why it is none."""
    broken = 0
    constants: list[str] = []
    decoder = json.JSONDecoder(parse_constant=constants.append, parse_int=float)
    for _ in range(_MOST_FRAGMENTS):
        start = _OBJECT_START.search(text, position)
        if start is None or broken == _MOST_BROKEN_FRAGMENTS:
            return
        found: Any
        constants.clear()
        try:
            position = decoder.raw_decode(text, start.start())[1]
            found = _strict(text[start.start() : position].encode())
        except json.JSONDecodeError as error:
            position, found, broken = max(error.pos, start.start() + 1), _explain(error), broken + 1
        except RecursionError:
            raise _too_deep() from None
        except msgspec.ValidationError:
            found = refusal("not-finite", "a number is too large to hold")
        except msgspec.DecodeError as error:
            found = (
                refusal("not-finite", f"{constants[0]} is not a JSON number")
                if constants
                else refusal("invalid-json", str(error))
            )
        yield position - start.start(), found


def _has_choices(world: Any) -> bool:
    parts = world.get("encounters", world.get("scenes")) if _is_world(world) else ()
    return any(isinstance(part, dict) and (part.get("options") or part.get("choices")) for part in parts)


def _after_thought(text: str) -> int:
    brace = text.find("{")
    opened = _THOUGHT.search(text, 0, brace if brace >= 0 else len(text))
    closed = _THOUGHT_END.search(text)
    if opened and not closed:
        raise refusal("truncated-json", f"the text is truncated inside its {opened[0]} block, before any answer")
    # Some chat templates open the block themselves, so that a reply has only its end, followed by the answer.
    if closed and (opened or re.match(r"[ \t\r]*(?:\n|\{\s*\"|```json\s*\n)", text[closed.end() : closed.end() + 80])):
        return closed.end()
    return 0


def _explain(error: json.JSONDecodeError) -> StoryworldError:
    where = f"line {error.lineno}, column {error.colno}"
    rest = error.doc[error.pos :]
    if error.msg.startswith("Unterminated") or (len(rest) < 2000 and _CUT_TAIL.fullmatch(rest)):
        return refusal("truncated-json", f"the JSON is truncated: it stops at {where} without being closed")
    cause = error.msg.removesuffix(" at").lower()
    if rest[:1] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        cause = "a trailing comma"
    elif rest[:2] in ("//", "/*"):
        cause = "a comment, which JSON does not allow"
    elif rest[:1] in "'“”":
        cause = "a string that is not in straight double quotes"
    return refusal("invalid-json", f"the JSON is invalid at {where}: {cause}")


def _too_deep() -> StoryworldError:
    return refusal("too-deep", f"the JSON is nested more than {MAX_DEPTH} levels deep")
