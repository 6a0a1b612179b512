"""The `prose` mode's prompts: each piece of text that a plan needs, and what counts as having written it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from narrative_assets.generation.copying import known_runs, share_in_runs
from narrative_assets.generation.procedural import Plan, briefs
from narrative_assets.generation.prompts import source_material
from narrative_assets.llm.types import Messages, turn, without_thoughts
from narrative_assets.quality.language import words

Kind = Literal["scene", "outcome", "choice", "title", "about"]

INSTRUCTIONS = "You write passages of an interactive story. Answer with the passage alone."


class _Form(NamedTuple):
    """How one kind of passage is asked for and limited.

    `share` is of `passage_tokens`. A text that runs past `most_words` ends with the last sentence that fits.

    `shown` has notes and their answers. A small model ignores an order to be brief, but follows earlier turns. They
    name nobody and no place, since it would carry those into the story.
    """

    order: str
    share: float
    fewest_words: int
    most_words: int
    shown: tuple[tuple[str, str], ...] = ()


_FORMS: dict[Kind, _Form] = {
    "scene": _Form("Rewrite this scene in your own words, in one short paragraph", 1.0, 12, 220),
    "outcome": _Form(
        "Retell briefly",
        share=0.4,
        fewest_words=4,
        most_words=80,
        shown=(
            ("They agree. Afterwards they think you more fair.", "They agree, and look at you with new respect."),
            ("It takes longer than you had hoped.", "It is slow work, slower than you hoped."),
        ),
    ),
    "choice": _Form(
        "Reword as a command",
        share=0.2,
        fewest_words=2,
        most_words=30,
        shown=(
            ("Ask him for the key, politely.", "Politely ask him to lend you the key."),
            ("Wait by the door and say nothing.", "Keep silent and wait at the door."),
        ),
    ),
    "title": _Form("Write a title of two to five words for this", 0.12, 1, 8),
    "about": _Form("Sum up this story's opening in one sentence", 0.4, 4, 60),
}
_LABEL = re.compile(r"^(?:[#>*-]+\s*|\d+\.\s+|(?:title|scene|command|notes?|answer|summary)\s*:\s*)+", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)[.!?…]+[\"”’']?(?=\s|$)|[。！？]")
_OFFERING = re.compile(r"[.!?]\s+(here|below)\b[^.!?]*:$", re.IGNORECASE)
_DECLINING = re.compile(r"(i'm sorry|i am sorry|i apologi[sz]e|i can(no|')t|as an ai)\b", re.IGNORECASE)
_MOST_COPIED = 0.5
_LEAD_IN = re.compile(r"^.*?(?:Convey|As an imperative): ")


class Slot(NamedTuple):
    """A text that `assemble` needs. It is written after those that it `follows`, and its prompt shows them."""

    key: str
    kind: Kind
    brief: str
    follows: tuple[str, ...]

    def limit(self, passage_tokens: int) -> int:
        """Return the most tokens that this slot's text may take."""
        return round(passage_tokens * _FORMS[self.kind].share)


# One slot of each kind, with no story in it. A recipe knows this mode's prompts by what they say for these.
SAMPLE_SLOTS = tuple(Slot("", kind, notes, ("", "")) for kind in _FORMS for notes in ("", "notes"))


def slots_of(plan: Plan) -> list[Slot]:
    """List the texts that a plan needs, each after all that it follows."""
    opening, before = plan.nodes[0].id, _scenes_before(plan)
    found: dict[str, Slot] = {}
    for brief in briefs(plan):
        # A brief's own lead-in gives way to the form's order, which a small model would otherwise echo.
        notes = _LEAD_IN.sub("", brief.text)
        if brief.kind == "scene":
            # A scene's further tellings are keyed SCENE.1, SCENE.2 and so on, and share its title.
            scene = brief.key.partition(".")[0]
            earlier = before[scene] if before[scene] in found else opening
            found[brief.key] = Slot(brief.key, "scene", notes, () if scene == opening else (earlier,))
            if brief.key == scene:
                found[f"{scene}.title"] = Slot(f"{scene}.title", "title", "", (scene,))
        else:
            setting = found[brief.parent].follows if brief.kind == "outcome" else ()
            found[brief.key] = Slot(brief.key, brief.kind, notes, (*setting, brief.parent))
    return [*found.values(), Slot("title", "title", "", (opening,)), Slot("about", "about", "", (opening,))]


def _scenes_before(plan: Plan) -> dict[str, str]:
    """Map each scene to one that every player has seen by then, so that no passage tells of a path not taken."""
    opening = plan.nodes[0].id
    sources: dict[str, set[str]] = {node.id: set() for node in plan.nodes}
    for node in plan.nodes:
        for result in (result for option in node.options for result in option.results):
            if result.next:
                sources[result.next.id].add(node.id)
        if node.selection:
            sources[node.id].update(each.id for each in node.selection.after)
    return {name: min(leading) if len(leading) == 1 else opening for name, leading in sources.items()}


def system_prompt(synopsis: str, examples: Sequence[str], instructions: str = INSTRUCTIONS) -> str:
    """Build the system prompt of a plan's passages: the instructions, the synopsis, and any examples of style."""
    return f"{instructions} {synopsis}{style_examples(examples)}"


def style_examples(examples: Sequence[str]) -> str:
    """Format passages of other stories as the end of a system prompt."""
    return "".join(f"\n\nA passage from another story, to show the style: {example}" for example in examples)


def passage_messages(system: str, slot: Slot, texts: Mapping[str, str], injected: Sequence[str]) -> Messages:
    """Build the messages that ask for one slot's text.

    The story so far stands well before the notes, since a small model repeats whatever it has read last.
    """
    form, earlier = _FORMS[slot.kind], [texts[key] for key in slot.follows]
    context = [system]
    if slot.brief:
        context += [f"{label}: {text}" for label, text in zip(("The story so far", "You chose"), earlier, strict=False)]
    if slot.kind == "scene" and injected:
        context.append(source_material(injected).strip())
    messages = [turn("system", "\n\n".join(context))]
    for notes, answer in form.shown:
        messages += [turn("user", f"{form.order}: {notes}"), turn("assistant", answer)]
    return [*messages, turn("user", f"{form.order}: {slot.brief or earlier[0]}")]


def usable_text(kind: Kind, reply: str, truncated: bool, earlier: Iterable[str] = ()) -> str | None:
    """Strip a reply of thoughts, chatter, markup and an unfinished last sentence. Return None if too little is left.

    A scene also loses the sentences that it has copied from the `earlier` passages in its prompt.
    """
    lines = [line.strip() for line in without_thoughts(reply).replace("**", "").splitlines()]
    lines = [bare for line in lines if not _is_preamble(line) and (bare := _LABEL.sub("", line))]
    if not lines or _DECLINING.match(lines[0]):
        return None
    form, one_line = _FORMS[kind], kind in ("title", "choice")
    text = lines[0] if one_line else " ".join(lines)
    unfinished = truncated and (len(lines) == 1 or not one_line)
    if kind == "title":
        text = _title(text, form.most_words, unfinished)
    elif unfinished or len(words(text)) > form.most_words:
        ends = [end.end() for end in _SENTENCE_END.finditer(text) if len(words(text[: end.end()])) <= form.most_words]
        text = text[: max(ends, default=0)]
    if re.fullmatch(r'["“][^"“”]*["”]?\.?', text):
        text = text.removesuffix(".").strip('"“”') if text[-2:] in ('".', "”.") else text.strip('"“”')
    if kind == "scene":
        text = _without_copies(text, earlier)
    is_echo = form.order.lower() in text.lower() or any(text in pair for pair in form.shown)
    return text if len(words(text)) >= form.fewest_words and not is_echo else None


def _is_preamble(line: str) -> bool:
    """Tell "Here is the scene:" from a paragraph whose last sentence leads into a speech."""
    return line.endswith(":") and (not _SENTENCE_END.search(line) or _OFFERING.search(line) is not None)


def _without_copies(text: str, earlier: Iterable[str]) -> str:
    """A small model carries a sentence from scene to scene, until the judge takes it for boilerplate."""
    known, ends = known_runs(earlier), [end.end() for end in _SENTENCE_END.finditer(text)]
    sentences = (text[start:stop] for start, stop in pairwise([0, *ends, len(text)]))
    return "".join(each for each in sentences if share_in_runs([each], known) <= _MOST_COPIED).strip()


def _title(line: str, most_words: int, unfinished: bool) -> str:
    """Cut a line down to a title.

    Asked for a title, a small model often begins a sentence. Its first clause serves, or its first words.
    """
    quoted = re.search(r'["“]([^"“”]+)["”]', line)
    clause, *rest = re.split(r"[,:;.](?:\s|$)", quoted[1] if quoted else line.strip('"“”'))
    if len(clause.split()) > most_words:
        return " ".join(clause.split()[: most_words - 2]) + "…"
    return "" if unfinished and not (rest or quoted) else clause


def copied_share(texts: Iterable[str], sources: Iterable[str]) -> float:
    """Compute the share of the texts' words that lie in a 4-gram which a source, or a form's own example, has too."""
    shown = [text for form in _FORMS.values() for pair in form.shown for text in pair]
    return share_in_runs(texts, known_runs((*sources, *shown)))
