"""The form of an alternative: one thought, one memory and one call, in that order, with nothing else."""

import re

import msgspec
from msgspec import Struct

LONGEST_MEMORY = 2000
_TAGS = ("think", "memory", "tool_call")
_WHOLE = re.compile(r"\s*".join(["", *(f"<{tag}>(.*)</{tag}>" for tag in _TAGS), ""]), re.DOTALL)
_TOOL = "execute_command"


class Reply(Struct, frozen=True):
    thought: str
    memory: str
    command: str
    expected_outcome: str


class MalformedError(ValueError):
    """Says what is wrong with a reply."""


class _Arguments(Struct, forbid_unknown_fields=True):
    command: str
    expected_outcome: str


class _Call(Struct, forbid_unknown_fields=True):
    name: str
    arguments: _Arguments


def parse(text: str) -> Reply:
    for mark in (f"<{slash}{tag}>" for tag in _TAGS for slash in ("", "/")):
        if (count := text.count(mark)) != 1:
            raise MalformedError(f"{mark} stands {count} times, not once")
    if (found := _WHOLE.fullmatch(text)) is None:
        raise MalformedError("the blocks are out of order, or there is text outside them")
    try:
        call = msgspec.json.decode(found[3].encode(errors="replace"), type=_Call)
    except msgspec.MsgspecError as error:
        raise MalformedError(f"the call is not as asked: {error}") from None
    if call.name != _TOOL:
        raise MalformedError(f"the call is not to {_TOOL}")
    command, expected = call.arguments.command.strip(), call.arguments.expected_outcome.strip()
    if not (found[1].strip() and command and expected):
        raise MalformedError("the thought, the command or the expected outcome is empty")
    return Reply(found[1].strip(), parse_memory(found[2]), command, expected)


def parse_memory(block: str) -> str:
    if not 1 <= len(memory := block.strip()) <= LONGEST_MEMORY:
        raise MalformedError(f"the memory has {len(memory):,} characters, not 1 to {LONGEST_MEMORY:,}")
    return memory


def written(reply: Reply) -> str:
    """The text of a reply, for policies that are not language models. A story's own `<` must not read as a tag."""
    call = msgspec.json.format(
        msgspec.json.encode(_Call(_TOOL, _Arguments(reply.command, reply.expected_outcome))), indent=0
    )
    blocks = (reply.thought.replace("<", "‹"), reply.memory.replace("<", "‹"), call.decode().replace("<", "\\u003c"))
    return "\n".join(f"<{tag}>{block}</{tag}>" for tag, block in zip(_TAGS, blocks, strict=True))
