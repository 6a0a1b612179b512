"""From bytes as people save them, or text as models send it, to parsed JSON."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.diagnostics import StoryworldError, refusal

MAX_BYTES = 128 * 2**20
MAX_DEPTH = 200

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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


def read_file(path: Path) -> bytes:
    try:
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise NarrativeError(f"Cannot read {path}: {error.strerror}.") from None


def decode_text(data: bytes) -> str:
    """By its byte-order mark; else UTF-16 if it looks so; else UTF-8 if it is; else Windows-1252."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        # Not final: a file that was cut within a character is truncated, not in another encoding.
        text = codecs.getincrementaldecoder(encoding or "utf-8")().decode(data, final=False)
    except UnicodeError as error:
        if encoding is not None:
            raise refusal("not-text", f"the file starts as {encoding}, but is not: {error}") from None
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            raise refusal("not-text", "the file is not UTF-8, UTF-16 or Windows-1252 text") from None
    if "\0" in text[:4096]:
        raise refusal("not-text", "the file is binary")
    return text


def parse(source: str | bytes) -> Any:
    """The one JSON document in the source, without whatever surrounds it."""
    documents = _documents(source)
    if len(documents) > 1:
        raise refusal("several-worlds", f"there are {len(documents)} storyworlds here")
    return documents[0]


def split(data: bytes) -> list[bytes]:
    """Each world of a file that holds several, as JSON Lines, an array or a chat; otherwise the file itself.

    JSON Lines are split without being read, so that a bad line spoils only itself.
    """
    try:
        _check_size(len(data))
        text = decode_text(data)
        lines = [line for line in text.split("\n") if line.strip() and not line.startswith("```")]
        if _are_json_lines(lines):
            return [line.encode() for line in lines]
        documents = _documents(text)
    except StoryworldError:
        return [data]  # Whoever reads it will meet the same fault, and report it.
    return [msgspec.json.encode(document) for document in documents] if len(documents) > 1 else [data]


def _are_json_lines(lines: list[str]) -> bool:
    """Most lines begin an object, which is not followed by a comma as it would be inside a larger one."""
    endings = [line.rstrip()[-1] for line in lines if line.startswith("{")]
    most = len(endings) > max(1, len(lines) // 2)
    return most and (endings[0] == "}" or endings.count("}") > endings.count(",") + endings.count("["))


def _documents(source: str | bytes) -> list[Any]:
    _check_size(len(source))
    data = source.encode(errors="replace") if isinstance(source, str) else bytes(source)
    try:
        document = _strict(data)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        return _search(decode_text(data))
    return _worlds_in(document) or [document]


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
    fragments = list(_fragments(text))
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


def _fragments(text: str) -> Iterator[tuple[int, Any]]:
    """The length of each thing that starts like an object, and the object or the reason why it is none."""
    position, broken = _after_thought(text), 0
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


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise refusal("too-large", f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB")
