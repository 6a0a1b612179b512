"""Writes the scenes of an outline one after another, each knowing what is true on arrival."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from narrative_assets.generation.passages import usable_text
from narrative_assets.generation.scenes.forms import BadReply, Field
from narrative_assets.generation.scenes.interview import DEFAULT_PASSAGE_TOKENS, Answer, Interview, Question, extended
from narrative_assets.generation.scenes.outline import outline_for
from narrative_assets.generation.scenes.plays import Condition, Mask, Plays, values_tested
from narrative_assets.generation.scenes.story import (
    NEUTRAL,
    PLAYER,
    Deed,
    Entry,
    Lean,
    Option,
    Premise,
    Test,
    Written,
    assemble,
)
from narrative_assets.llm.types import Messages, turn
from narrative_assets.quality.language import words
from narrative_assets.storyworld.drafts.schema import Draft, Member

_STRENGTHS = {"a little": 0.15, "clearly": 0.25, "greatly": 0.35}
_EARNED_SHARE = 0.4
_FEWEST_WORDS = 30
_DEEDS_SHOWN = 2


class Author:
    """The scenes of one story so far."""

    def __init__(self, interview: Interview, premise: Premise, outline: Sequence[Entry]) -> None:
        self._interview, self._say, self._premise, self._outline = interview, interview.say, premise, outline
        self.scenes: list[Written] = []

    @property
    def draft(self) -> Draft:
        """The story as it stands."""
        return assemble(self._interview.config, self._premise, self.scenes)

    async def write_all(self) -> None:
        """Write each scene. An ending that no play is left for is not written, and the judge notes the wrong size."""
        for entry in self._outline:
            if written := await self._write(entry, self.scenes):
                self.scenes.append(written)

    async def rewrite(self, number: int, reason: str, repair: int) -> None:
        """Ask for one scene's words again. Its condition and effects stay, so that the other scenes remain true."""
        old, before = self.scenes[number], self.scenes[:number]
        plays = Plays(self._interview.config, self._premise, before)
        key, others = f"{old.entry.place.id}.repair{repair}", [*before, *self.scenes[number + 1 :]]
        arriving = self._arriving(old.entry, plays, before) & plays.passing(old.condition)
        chat = extended(self._scene_chat(old, plays, arriving), self._say("again", reason=reason))
        new = old._replace(text=await self._text(key, chat, old.entry, others))
        if old.options:
            new = await self._with_choices(key, chat, new, old.options[0].leans[0].axis, others)
        self.scenes[number] = new

    async def _write(self, entry: Entry, before: Sequence[Written]) -> Written | None:
        plays, place = Plays(self._interview.config, self._premise, before), entry.place
        arriving, offered = self._arriving(entry, plays, before), list[Condition]()
        unread = _unread(before)
        if place.role == "earned":
            offered = plays.conditions(arriving, _EARNED_SHARE, unread)
        elif place.role == "ending" and (later := len(self._outline) - place.number - 1):
            # If the plays are too few for all the endings, as many as can be are still written.
            offers = (plays.conditions(arriving, 1 / (later + 1), unread, spare) for spare in range(later, 0, -1))
            if not (offered := next(filter(None, offers), [])):
                return None
        condition, axis = await self._plan(entry, offered, before)
        written, arriving = Written(entry, condition), arriving & plays.passing(condition)
        chat = self._scene_chat(written, plays, arriving)
        written = written._replace(text=await self._text(place.id, chat, entry, before))
        if place.role != "ending":
            written = await self._with_choices(place.id, chat, written, axis, before)
        return await self._with_recalls(chat, written, plays, arriving)

    def _arriving(self, entry: Entry, plays: Plays, before: Sequence[Written]) -> Mask:
        """The plays that come as far as this scene's gate."""
        if (parent := entry.place.parent) is not None:
            return plays.passing((Test(Deed(parent, entry.place.number - parent - 1)),))
        arriving = plays.everyone
        for ending in (each for each in before if each.entry.place.role == "ending"):
            arriving = arriving & ~plays.passing(ending.condition)
        return arriving

    async def _plan(
        self, entry: Entry, offered: Sequence[Condition], before: Sequence[Written]
    ) -> tuple[Condition, str]:
        """Let the model choose a scene's condition, and the axis at stake in it from those that were least so far."""
        uses = Counter(dict.fromkeys(self._interview.config.axes, 0))
        uses.update(each.options[0].leans[0].axis for each in before if each.options)
        axes = {self._say("axis", axis=axis): axis for axis, count in uses.items() if count == min(uses.values())}
        conditions = {" and ".join(map(self._phrase, each)): each for each in offered}
        fields = [Field("condition", self._say("hint_condition"), 30, tuple(conditions))] if offered else []
        if entry.place.role != "ending":
            fields.append(Field("conduct", self._say("hint_axis"), 6, tuple(axes)))
        chat = self._chat(entry, self._say("ask_plan", entry=entry))
        chosen = await self._interview.fill(f"{entry.place.id}.plan", chat, fields)
        return conditions.get(chosen.get("condition", ""), ()), axes.get(chosen.get("conduct", ""), "")

    def _chat(self, entry: Entry, *parts: str) -> Messages:
        outline = outline_for(self._interview, self._outline, entry.place)
        return self._interview.messages(self._say("story", premise=self._premise), *outline, *parts)

    def _scene_chat(self, written: Written, plays: Plays, arriving: Mask) -> Messages:
        entry = written.entry
        before = next((each for each in self.scenes[: entry.place.number][::-1] if each.entry.place.is_certain), None)
        options = [self._option(deed) for deed in plays.deeds_of(arriving)[-_DEEDS_SHOWN:]]
        truths = [self._phrase(test) for test in written.condition if isinstance(test.subject, Lean)]
        task = self._say("ask_ending" if entry.place.role == "ending" else "ask_scene", entry=entry)
        return self._chat(entry, self._say("arrival", before=before, options=options, truths=truths), task)

    async def _text(self, key: str, chat: Messages, entry: Entry, others: Sequence[Written]) -> str:
        def read(answer: Answer) -> str:
            text = usable_text("scene", answer.text, bool(answer.cut_off), [each.text for each in others])
            if text is None:
                raise BadReply("it held no new scene")
            if not _is_named(entry.person, text):
                raise BadReply(f"it never names {entry.person.name}", text)
            if len(words(text)) < _FEWEST_WORDS:
                raise BadReply("it was too short", text)
            return text

        return await self._interview.ask(Question(key, chat, DEFAULT_PASSAGE_TOKENS), read)

    async def _with_choices(
        self, key: str, chat: Messages, written: Written, axis: str, others: Sequence[Written]
    ) -> Written:
        """Ask for a choice at each pole of the axis. A scene that has options already keeps their effects."""
        say, entry, kept = self._say, written.entry, written.options
        # Which pole comes first changes, so that the first choice is not always the virtuous one.
        first = sum(map(ord, entry.title)) % 2 == 0
        poles = [Lean(PLAYER, axis, first), Lean(PLAYER, axis, not first)]
        fields, effects = list[Field](), list[dict[str, Lean]]()
        for number, own in enumerate(poles, 1):
            effects.append({self._phrase(Test(lean)): lean for lean in self._effects(written, own)})
            fields += [
                Field(_choice_key(number, own), say("hint_action", pole=own.pole), 18, fewest_words=2),
                Field(f"result_{number}", say("hint_result", person=entry.person), 45, fewest_words=4),
            ]
            if not kept:
                fields += [
                    Field(f"effect_{number}", say("hint_effect"), 8, tuple(effects[-1])),
                    Field(f"strength_{number}", say("hint_strength"), 2, tuple(_STRENGTHS)),
                ]
        if entry.place.role == "hub":
            fields += [
                Field("leave", say("hint_leave"), 12, fewest_words=2),
                Field("leave_result", say("hint_leave_result"), 25, fewest_words=4),
                Field("on_return", say("hint_return"), 45, fewest_words=4),
            ]
        branches = [each for each in self._outline if each.place.parent == entry.place.number]
        task = say("ask_choices", poles=[own.pole for own in poles], branches=branches)
        said = [text for each in others for option in each.options for text in (option.action, option.result)]
        got = await self._interview.fill(f"{key}.choices", _after(chat, written, task), fields, [written.text, *said])
        options = []
        for number, (own, offered) in enumerate(zip(poles, effects, strict=True), 1):
            leans = kept[number - 1].leans if kept else (own, offered[got[f"effect_{number}"]])
            amount = kept[number - 1].amount if kept else _STRENGTHS[got[f"strength_{number}"]]
            options.append(Option(got[_choice_key(number, own)], got[f"result_{number}"], leans, amount))
        if entry.place.role == "hub":
            options.append(Option(got["leave"], got["leave_result"]))
        return written._replace(options=tuple(options), again=got.get("on_return", ""))

    def _effects(self, written: Written, own: Lean) -> list[Lean]:
        """What a choice can do to those who are there: change what they think of the player, or change them."""
        return [
            lean
            for member in self._present(written)
            for lean in (Lean(member, own.axis, own.high, True), *map(partial(Lean, member, own.axis), (True, False)))
        ]

    def _present(self, written: Written) -> list[Member]:
        named = [person.member for person in self._premise.cast if _is_named(person.member, written.text)]
        return list(dict.fromkeys([written.entry.person, *named]))[:3]

    async def _with_recalls(self, chat: Messages, written: Written, plays: Plays, arriving: Mask) -> Written:
        """Let a scene speak of the value that most needs a reader, if its plays differ in it."""
        unread = _unread([*self.scenes, written._replace(options=())])
        holders, cases = [PLAYER, *self._present(written)], list[Lean]()
        for lean in (lean for value in unread for lean in plays.leans if lean.value == value):
            leaning = arriving & plays.passing((Test(lean, NEUTRAL),))
            is_open = lean.holder in holders and 0 < leaning.sum() < arriving.sum()
            if is_open and all(lean.value == other.value for other in cases):
                cases.append(lean)
        fields = []
        # The choice that caused it is not quoted, since a small model would have the player make it again.
        for number, lean in enumerate(cases, 1):
            person = written.entry.person if lean.holder == PLAYER else lean.holder
            hint = self._say("hint_recall", person=person, truth=self._phrase(Test(lean)))
            fields.append(Field(f"attitude_{number}_if_{lean.pole}_in_one_sentence", hint, 35, fewest_words=4))
        chat = _after(chat, written, self._say("ask_recall"))
        got = await self._interview.fill(f"{written.entry.place.id}.recall", chat, fields, [written.text])
        return written._replace(recalls=tuple(zip(cases, got.values(), strict=True)))

    def _option(self, deed: Deed) -> Option:
        return self.scenes[deed.scene].options[deed.option]

    def _phrase(self, test: Test) -> str:
        if isinstance(test.subject, Lean):
            return self._say("lean", lean=test.subject)
        return self._say("deed", option=self._option(test.subject))


def _unread(scenes: Sequence[Written]) -> list[str]:
    """List the values that nothing reads after a choice has moved them. Those of choices with no echo come first."""
    ranked, read = list[tuple[bool, int, str]](), set[str]()
    for number, scene in reversed(list(enumerate(scenes))):
        moved = [lean.value for option in scene.options for lean in option.leans]
        ranked += [(not read.isdisjoint(moved), number, value) for value in moved if value not in read]
        read |= values_tested(scene.condition) | {lean.value for lean, _ in scene.recalls}
    return list(dict.fromkeys(value for *_, value in sorted(ranked, key=lambda each: each[:2])))


def _choice_key(number: int, own: Lean) -> str:
    """A small model minds the key more than the hint. Under a bare `choice_1` it writes an identifier."""
    return f"{own.pole}_choice_{number}_in_one_sentence"


def _after(chat: Messages, written: Written, task: str) -> Messages:
    return [*chat, turn("assistant", written.text), turn("user", task)]


def _is_named(member: Member, text: str) -> bool:
    parts = (part for part in member.name.split() if len(part) > 2 and part.lower() != "the")
    return member.name in text or any(part in text for part in parts)
