"""The model's plan of a story: its premise and cast, its endings, and a line for each scene."""

import re
from collections.abc import Sequence

from narrative_assets.generation.scenes.forms import BadReply, Field, read_form
from narrative_assets.generation.scenes.interview import Answer, Interview, Question
from narrative_assets.generation.scenes.layout import Place, lay_out
from narrative_assets.generation.scenes.story import PLAYER, Entry, Person, Premise
from narrative_assets.generation.scenes.wording import LONGEST_NAME
from narrative_assets.quality.language import words
from narrative_assets.storyworld.drafts.schema import Member

# The outline is asked for, and shown, this many scenes at a time, so that a long story fits a small context.
CHAPTER = 6
_LOOKED_BACK = 3
_NUMBERING = re.compile(r"^\w+ \d+: (?=\w)")


def premise_question(interview: Interview, material: str) -> Question:
    """Build a story's first request. `material` holds the user's passages."""
    return interview.form("premise", interview.messages(material, interview.say("ask_premise")), _fields(interview))


async def invent_premise(interview: Interview, material: str) -> Premise:
    """Ask for the premise and the cast."""
    fields = _fields(interview)

    def premise_of(values: dict[str, str]) -> Premise:
        cast, taken = [], [words(PLAYER.name)]
        for number in range(1, interview.config.characters):
            name = " ".join(values[f"person_{number}_name"].split())
            if words(name) in taken or len(name) > LONGEST_NAME:
                raise BadReply(f"person_{number}_name must be a short name that nobody else has")
            taken.append(words(name))
            member = Member(f"person{number}", name, values[f"person_{number}_pronoun"])
            cast.append(Person(member, values[f"person_{number}_about"]))
        return Premise(values["title"], f"{values['trouble']} {values['your_goal']}", values["your_job"], tuple(cast))

    def read(answer: Answer) -> Premise:
        try:
            values = read_form(answer.text, fields)
        except BadReply as fault:
            raise BadReply(str(fault), fault.usable and premise_of(fault.usable)) from None
        return premise_of(values)

    return await interview.ask(premise_question(interview, material), read)


def _fields(interview: Interview) -> list[Field]:
    say = interview.say
    # Asked for a premise as a whole, a small model gives only one of its parts.
    fields = [
        Field("your_job", say("hint_job"), 15),
        Field("trouble", say("hint_trouble"), 35, fewest_words=4),
        Field("your_goal", say("hint_goal"), 35, fewest_words=4),
    ]
    for number in range(1, interview.config.characters):
        fields += [
            Field(f"person_{number}_name", say("hint_name", number=number), 4),
            Field(f"person_{number}_pronoun", say("hint_pronoun"), 1, ("she", "he", "they")),
            Field(f"person_{number}_about", say("hint_about"), 25, fewest_words=3),
        ]
    return [*fields, Field("title", say("hint_story_title"))]


async def invent_outline(interview: Interview, premise: Premise) -> list[Entry]:
    """Ask for the endings, and then for the scenes that lead to them. The endings are last in the list."""
    say, places = interview.say, lay_out(interview.config)
    count, story = len(places) - interview.config.endings, say("story", premise=premise)
    hints = [say("hint_ending", number=number) for number in range(interview.config.endings)]
    task = say("ask_endings", count=len(hints))
    endings = await _entries(interview, premise, (story, task), places[count:], hints, ())
    scenes: list[Entry] = []
    for first in range(0, count, CHAPTER):
        some = places[first : min(first + CHAPTER, count)]
        parts = (
            story,
            say("endings_outline", entries=endings),
            say("outline", entries=scenes[-CHAPTER:]) if scenes else "",
            say("ask_outline", first=first + 1, last=first + len(some), count=count),
        )
        hints = [say("hint_event", place=place, newcomer=_newcomer(premise, place)) for place in some]
        scenes += await _entries(interview, premise, parts, some, hints, scenes)
    return [*scenes, *endings]


async def _entries(
    interview: Interview,
    premise: Premise,
    parts: Sequence[str],
    places: Sequence[Place],
    hints: Sequence[str],
    earlier: Sequence[Entry],
) -> list[Entry]:
    cast = {person.member.name: person.member for person in premise.cast}
    is_ending = places[0].role == "ending"
    keys = [f"ending_{n + 1}" if is_ending else f"scene_{place.number + 1}" for n, place in enumerate(places)]
    fields = []
    for key, hint, place in zip(keys, hints, places, strict=True):
        newcomer = _newcomer(premise, place)
        fields += [
            Field(f"{key}_person", interview.say("hint_person"), 3, (newcomer.name,) if newcomer else tuple(cast)),
            Field(f"{key}_in_one_sentence", hint, 30, fewest_words=5),
            Field(f"{key}_title", interview.say("hint_title"), 4),
        ]
    known = [premise.premise, *(entry.event for entry in earlier)]
    values = await interview.fill(f"outline.{keys[0]}", interview.messages(*parts), fields, known)
    return [
        Entry(
            place,
            _NUMBERING.sub("", values[f"{key}_title"]),
            values[f"{key}_in_one_sentence"],
            cast[values[f"{key}_person"]],
        )
        for key, place in zip(keys, places, strict=True)
    ]


def _newcomer(premise: Premise, place: Place) -> Member | None:
    """The first scenes bring in one person each, so that nobody is left out of the story."""
    return premise.cast[place.number].member if place.number < len(premise.cast) else None


def outline_for(interview: Interview, outline: Sequence[Entry], place: Place) -> list[str]:
    """Render the part of the outline that the writer of a scene sees. It is the same throughout a chapter."""
    scenes = [entry for entry in outline if entry.place.role != "ending"]
    first = min(place.number, len(scenes) - 1) // CHAPTER * CHAPTER
    shown = scenes[max(0, first - _LOOKED_BACK) : first + CHAPTER]
    return [interview.say("endings_outline", entries=outline[len(scenes) :]), interview.say("outline", entries=shown)]
