"""What the model has written of a story, and the draft that it makes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from narrative_assets.generation.configs import Config
from narrative_assets.generation.scenes.layout import Place, scene_id
from narrative_assets.storyworld.drafts.schema import Choice, Draft, Member, Outcome, Scene
from narrative_assets.storyworld.drafts.variants import escaped, has_variants

PLAYER = Member("you", "You")
# Nudges in opposite directions do not quite cancel. A value this close to 0 leans neither way.
NEUTRAL = 0.07
# With one priority for all, the first scene whose gate holds is selected.
_PRIORITY = 0.5


class Person(NamedTuple):
    """A character other than the player."""

    member: Member
    about: str


class Premise(NamedTuple):
    """What is settled before the outline. `job` is the player's."""

    title: str
    premise: str
    job: str
    cast: tuple[Person, ...]


class Lean(NamedTuple):
    """One direction of a value: of what `holder` is or, if it is a `belief`, of what they think of the player."""

    holder: Member
    axis: str
    high: bool
    belief: bool = False

    @property
    def value(self) -> str:
        """The value as a draft spells it."""
        return f"{self.holder.id}.{self.axis}" + (f".{PLAYER.id}" if self.belief else "")

    @property
    def key(self) -> str:
        """The value as `Game.state` spells it."""
        return f"{self.holder.id}/p{self.axis}/{PLAYER.id}" if self.belief else f"{self.holder.id}/{self.axis}"

    @property
    def pole(self) -> str:
        """The word for this end of the axis."""
        return self.axis.split("_")[self.high].lower()

    def beyond(self, threshold: float) -> str:
        """Spell the condition that the value has gone this far in this direction."""
        return f"{self.value} >= {threshold:g}" if self.high else f"{self.value} <= {-threshold:g}"


class Option(NamedTuple):
    """A choice, what comes of it, and the values that it moves by `amount`."""

    action: str
    result: str
    leans: tuple[Lean, ...] = ()
    amount: float = 0.0


class Deed(NamedTuple):
    """A choice that a play has made: option `option` of scene `scene`."""

    scene: int
    option: int


class Test(NamedTuple):
    """A part of a condition: a deed, or a value that has reached a threshold."""

    subject: Deed | Lean
    threshold: float = 0.0

    def __str__(self) -> str:
        if isinstance(self.subject, Lean):
            return self.subject.beyond(self.threshold)
        return f"chose {scene_id(self.subject.scene)}.{self.subject.option + 1}"


class Entry(NamedTuple):
    """A line of the outline. `person` is whom the player faces."""

    place: Place
    title: str
    event: str
    person: Member


class Written(NamedTuple):
    """A finished scene. A `recall` is a sentence for the plays in which a value leans that way.

    A hub has a third option, which leaves it, and a text for coming back `again`.
    """

    entry: Entry
    condition: tuple[Test, ...] = ()
    text: str = ""
    options: tuple[Option, ...] = ()
    recalls: tuple[tuple[Lean, str], ...] = ()
    again: str = ""


def assemble(config: Config, premise: Premise, scenes: Sequence[Written]) -> Draft:
    """Join the scenes into a draft. A story that has no ending yet gets a blank one, so that it can be played."""
    places = [each.entry.place for each in scenes]
    joined = [_scene(each, places) for each in scenes]
    if places[-1].role != "ending":
        joined.append(Scene("unwritten", joined[-1].act, "", "…", priority=_PRIORITY))
    cast = (PLAYER, *(person.member for person in premise.cast))
    acts = tuple(dict.fromkeys(scene.act for scene in joined))
    return Draft(premise.title, premise.premise, cast, config.axes, acts, tuple(joined))


def _scene(written: Written, places: Sequence[Place]) -> Scene:
    place, gate = written.entry.place, list(map(str, written.condition))
    if place.role == "earned":
        # Its moment passes once the story has moved on.
        for later in places[place.number + 1 :]:
            if later.role != "ending":
                gate.append(f"not seen {later.id}")
            if later.is_certain:
                break
    branches = [each.id for each in places if each.parent == place.number]
    back = scene_id(place.parent) if place.parent is not None and places[place.parent].role == "hub" else ""
    choices = []
    for number, option in enumerate(written.options):
        branch = branches[number] if number < len(branches) else ""
        effects = tuple(f"{lean.value} {option.amount if lean.high else -option.amount:+g}" for lean in option.leans)
        outcome = Outcome(_plain(_closed(option.result)), effects=effects, next=branch or back)
        closes = f"not seen {branch}" if branch and place.role == "hub" else ""
        choices.append(Choice(_label(_closed(option.action)), (outcome,), closes))
    priority = "" if place.role == "branch" else _PRIORITY
    title, act = written.entry.title, f"act{place.act + 1}"
    return Scene(place.id, act, title, _text(written), " and ".join(gate), priority, tuple(choices))


def _text(written: Written) -> str:
    if not written.recalls and not written.again:
        return _plain(written.text)
    text = escaped(written.text) + " "
    if written.recalls:
        blocks = [f"if {lean.beyond(NEUTRAL)}}}{escaped(_closed(sentence))} " for lean, sentence in written.recalls]
        recall = "{" + "{el".join(blocks) + "{end}"
        text = text + recall if written.entry.place.role == "ending" else recall + text
    if written.again:
        text = f"{{if seen {written.entry.place.id}}}{escaped(written.again)} {{else}}{text}{{end}}"
    return text.strip()


def _closed(text: str) -> str:
    """A small model ends a speech with a comma, as if "she says" were to follow."""
    return re.sub(r",(['\"’”])\Z", r".\1", text)


def _plain(text: str) -> str:
    """Keep a model's braces as text."""
    return escaped(text) if has_variants(text) else text


def _label(text: str) -> str:
    """A choice can have no variants, and so no escapes. A space keeps its braces from opening one."""
    return re.sub(r"\{(?=if\s)", "{ ", text)
