"""Writes a text's variants as one passage with `{if …}` blocks, and its shared sentences only once."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TypeAlias

from narrative_assets.conversion.drafting.notation import Inexpressible
from narrative_assets.storyworld.drafts.logic import joined
from narrative_assets.storyworld.drafts.variants import MOST_VARIANTS, Variant, escaped
from narrative_assets.storyworld.scripts import Op, Operation, Script, Text

_Sentences: TypeAlias = tuple[str, ...]
_Telling: TypeAlias = tuple[Script, _Sentences]

_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?…])(?=\s)|(?<=[.!?…][\"”’»'])(?=\s)|(?<=[。！？])")


def text_script(variants: Sequence[Variant]) -> Script:
    """Build the script that gives the first variant whose condition holds."""
    branches = (part for each in variants[:-1] for part in (each.condition, Text(each.text)))
    return Operation(Op.IF, (*branches, Text(variants[-1].text))) if len(variants) > 1 else Text(variants[0].text)


def variants_in(script: Script) -> list[Variant]:
    """List the texts that a script can give. The first whose condition holds is shown."""
    if isinstance(script, Text):
        return [Variant(script.value)]
    assert isinstance(script, Operation)
    if script.op is Op.IF:
        *pairs, otherwise = script.operands
        branches = [*zip(pairs[::2], pairs[1::2], strict=True), (True, otherwise)]
        return _limited([_followed(Variant("", test), each) for test, part in branches for each in variants_in(part)])
    variants = [Variant("")]
    for part in script.operands:
        variants = _limited([_followed(first, second) for first in variants for second in variants_in(part)])
    return variants


def _limited(variants: list[Variant]) -> list[Variant]:
    if len(variants) > MOST_VARIANTS:
        raise Inexpressible(f"it has more than {MOST_VARIANTS} variants")
    return variants


def _followed(first: Variant, second: Variant) -> Variant:
    return Variant(first.text + second.text, joined(Op.AND, (first.condition, second.condition)))


def passage(variants: Sequence[Variant], write: Callable[[Script], str]) -> str:
    """Write several variants as one text. `write` writes a condition."""
    tellings = [(each.condition, _sentences(each.text)) for each in variants]
    # Each text begins with a space, so that its first sentence matches the same one further on in another.
    has_spaces = any(each.startswith(" ") for _, sentences in tellings for each in sentences)
    if has_spaces:
        tellings = [(test, (" " + sentences[0], *sentences[1:])) for test, sentences in tellings]
    return _blocks(tellings, write).removeprefix(" ")


def _sentences(text: str) -> _Sentences:
    return tuple(filter(None, _BETWEEN_SENTENCES.split(text)))


def _blocks(tellings: Sequence[_Telling], write: Callable[[Script], str]) -> str:
    texts = [sentences for _, sentences in tellings]
    if len(tellings) == 1:
        return _plain(texts[0])
    for size in range(2, len(tellings) // 2 + 1):
        if halves := _uncrossed(tellings, size):
            return "".join(_blocks(half, write) for half in halves)
    head = _shared_start(texts)
    tail = _shared_start([text[len(head) :][::-1] for text in texts])[::-1]
    *middles, last = (_plain(text[len(head) : len(text) - len(tail)]) for text in texts)
    branches = (f"{{{'elif' if n else 'if'} {write(tellings[n][0])}}}{middle}" for n, middle in enumerate(middles))
    return f"{_plain(head)}{''.join(branches)}{last and '{else}'}{last}{{end}}{_plain(tail)}"


def _uncrossed(tellings: Sequence[_Telling], size: int) -> tuple[list[_Telling], list[_Telling]] | None:
    """Split the variants into those of a first block and `size` of a second, if they are every pair of the two."""
    groups = [tellings[start : start + size] for start in range(0, len(tellings), size)]
    if len(groups[-1]) < size:
        return None
    firsts = [(group[-1][0], _shared_start([text for _, text in group])) for group in groups]
    seconds = [(test, text[len(firsts[-1][1]) :]) for test, text in groups[-1]]
    for (first, head), group in zip(firsts, groups, strict=True):
        for (second, tail), (test, text) in zip(seconds, group, strict=True):
            if text != head + tail or _conjuncts(test) != _conjuncts(first) | _conjuncts(second):
                return None
    return firsts, seconds


def _conjuncts(condition: Script) -> set[Script]:
    if isinstance(condition, Operation) and condition.op is Op.AND:
        return set().union(*map(_conjuncts, condition.operands))
    return set() if condition is True else {condition}


def _shared_start(texts: Sequence[_Sentences]) -> _Sentences:
    return tuple(each[0] for each in takewhile(lambda each: len(set(each)) == 1, zip(*texts, strict=False)))


def _plain(sentences: _Sentences) -> str:
    return escaped("".join(sentences))
