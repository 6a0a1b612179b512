"""Writes an outline as a draft, and reports what has to change on the way."""

from narrative_assets.conversion.declarations import unused_name
from narrative_assets.conversion.drafting.names import Names
from narrative_assets.conversion.drafting.notation import Inexpressible, Notation, decimal
from narrative_assets.conversion.drafting.passages import passage, variants_in
from narrative_assets.engine.reference import evaluate, initial_state
from narrative_assets.storyworld.diagnostics import Findings, Location, quoted
from narrative_assets.storyworld.drafts.expressions import UNCLAMPED_NUDGES, facts_set_by
from narrative_assets.storyworld.drafts.logic import is_condition, joined
from narrative_assets.storyworld.drafts.schema import Choice, Draft, Member, Outcome, Scene
from narrative_assets.storyworld.drafts.variants import escaped, has_variants, tidied
from narrative_assets.storyworld.model import Encounter, Option, Reaction, SetSpool, World
from narrative_assets.storyworld.scripts import BOUND, ZERO, Op, Operation, Script, SpoolStatus, walk


class DraftWriter:
    """Writes one draft. The paths of its findings are those of `original`, from which the outline was made."""

    def __init__(self, outline: World, names: Names, findings: Findings, original: World) -> None:
        self._world, self._names, self._findings, self._notation = outline, names, findings, Notation(names)
        self._places = {encounter.id: n for n, encounter in enumerate(original.encounters)}
        self._linked = {reaction.consequence for reaction in outline.reactions()}
        self._switches = [e for reaction in outline.reactions() for e in reaction.effects if isinstance(e, SetSpool)]
        # By name, and in the order that breaks ties: whether each act starts open.
        self._acts = {names.acts[spool.id]: spool.starts_active for spool in outline.spools}
        self._added_acts: dict[tuple[str, ...], str] = {}
        self._is_bounded, self._initial = True, initial_state(outline)

    def draft(self, is_bounded: bool) -> Draft:
        """Write the draft. Unless `is_bounded`, it tells the compiler to leave every nudge a nudge."""
        world, names, self._is_bounded = self._world, self._names, is_bounded
        opening = next(each for each in world.encounters if each.id == world.start)
        rest = [self._scene(each) for each in world.encounters if each is not opening]
        scenes = (self._opening(opening), *rest)
        known = {character.id: character for character in world.characters}
        cast = (
            Member(name, known[old].name or name, known[old].pronoun) if old in known else Member(name, name)
            for old, name in names.cast.items()
        )
        if not world.title:
            self._report(("storyworld_title",), "a draft needs a title, so it is now 'Untitled'")
        plot = world.extras.get(("world", ""), {}).get("plot")
        return Draft(
            title=world.title or "Untitled",
            about=self._fixed(world.about, ("about_text",), "the description cannot vary in a draft"),
            cast=tuple(cast),
            axes=tuple(names.axes),
            acts=tuple(self._acts),
            scenes=scenes,
            setup=tuple(self._setup(scenes)),
            plot=plot if isinstance(plot, str) else "",
        )

    def _setup(self, scenes: tuple[Scene, ...]) -> list[str]:
        names, initial = self._names, self._world.initial
        lines = [] if self._is_bounded else [UNCLAMPED_NUDGES]
        for cell, name in names.values.items():
            if value := initial[cell]:
                lines.append(f"{name} = {decimal(value)}" + " unclamped" * (abs(value) > BOUND))
        are_set = facts_set_by([e for s in scenes for c in s.choices for out in c.outcomes for e in out.effects])
        for cell, name in names.facts.items():
            # A fact must be set somewhere before a condition may name it.
            lines += [f"set {name}"] if initial[cell] else [] if name in are_set else [f"set {name}", f"clear {name}"]
        opened = {names.acts[switch.spool] for switch in self._switches if switch.to is not False}
        for act, is_open in self._acts.items():
            if is_open == (act in opened) and act != scenes[0].act:
                lines.append(f"{'open' if is_open else 'close'} {act}")
        return lines

    def _opening(self, encounter: Encounter) -> Scene:
        """The first scene's act starts open and wins ties, so where its own does not, it gets one to itself."""
        first = next(iter(self._acts), "")
        if not (first in map(self._names.acts.get, encounter.spools) and self._acts[first]):
            first = unused_name("opening", self._acts)
            self._acts = {first: True} | self._acts
        return self._told(encounter, first, "", "")

    def _scene(self, encounter: Encounter) -> Scene:
        act, is_active = self._act(encounter)
        gate, is_linked = joined(Op.AND, (is_active, encounter.acceptability)), encounter.id in self._linked
        if gate is False and is_linked:
            return self._told(encounter, act, "", "")
        # A scene that is linked to is selected only if it has a gate or a priority.
        has_priority = encounter.desirability != ZERO or (is_linked and gate is True)
        priority = self._notation.alone(encounter.desirability) if has_priority else ""
        return self._told(encounter, act, self._gate(gate), priority)

    def _act(self, encounter: Encounter) -> tuple[str, Script]:
        """Choose a scene's one act, and what its gate must add to be selectable just when the encounter is."""
        names, at = self._names.acts, ("encounters", self._places[encounter.id], "connected_spools")
        own = [spool for spool in self._world.spools if spool.id in encounter.spools]
        if not own:
            return self._added_act((), "unselected", is_open=False), True
        opened = {switch.spool for switch in self._switches if switch.to is not False}
        closed = {switch.spool for switch in self._switches if switch.to is not True}
        first, *others = [spool for spool in own if spool.starts_active or spool.id in opened] or own[:1]
        if not others or (first.starts_active and first.id not in closed):
            if len(own) > 1:
                self._report(at, "a scene has one act, so it keeps only the spool that decides when it is selected")
            return names[first.id], True
        self._report(
            at, "a scene has one act, so its gate now asks for any of its spools, and a tie may go another way"
        )
        ids = tuple(spool.id for spool in (first, *others))
        act = self._added_act(ids, "_or_".join(names[each] for each in ids), is_open=True)
        return act, joined(Op.OR, map(SpoolStatus, ids))

    def _added_act(self, spools: tuple[str, ...], wanted: str, is_open: bool) -> str:
        """Make an act for the scenes of these spools. It stands after the first of them."""
        if spools not in self._added_acts:
            self._added_acts[spools] = name = unused_name(wanted, self._acts)
            acts = list(self._acts.items())
            acts.insert(
                list(self._acts).index(self._names.acts[spools[0]]) + 1 if spools else len(acts), (name, is_open)
            )
            self._acts = dict(acts)
        return self._added_acts[spools]

    def _told(self, encounter: Encounter, act: str, gate: str, priority: str) -> Scene:
        at = ("encounters", self._places[encounter.id])
        choices = tuple(self._choice(option, (at, "options", n)) for n, option in enumerate(encounter.options))
        text = self._text(encounter.text, (at, "text_script"))
        return Scene(self._names.scenes[encounter.id], act, encounter.title, text, gate, priority, choices)

    def _choice(self, option: Option, at: Location) -> Choice:
        text = self._fixed(option.text, (at, "text_script"), "a choice's text cannot vary in a draft")
        outcomes = tuple(self._outcome(each, (at, "reactions", n)) for n, each in enumerate(option.reactions))
        return Choice(self._prose(text, (at, "text_script")), outcomes, self._gate(option.visibility))

    def _outcome(self, reaction: Reaction, at: Location) -> Outcome:
        claim, notation, fact = reaction.desirability, self._notation, self._names.outcomes.get(reaction.id)
        when = self._gate(claim) if is_condition(claim) else f"highest({notation.formula(claim)})"
        effects = [f"set {fact}"] if fact else []
        effects += (notation.effect(effect, self._is_bounded) for effect in reaction.effects)
        following = self._names.scenes[reaction.consequence] if reaction.consequence else ""
        return Outcome(self._text(reaction.text, (at, "text_script")), when, tuple(effects), following)

    def _gate(self, condition: Script) -> str:
        return "" if condition is True else self._notation.condition(condition)

    def _text(self, script: Script, at: Location) -> str:
        try:
            variants = variants_in(script)
        except Inexpressible as cause:
            return self._prose(self._fixed(script, at, f"this text cannot vary in a draft, since {cause}"), at)
        if len(variants) == 1:
            return self._prose(variants[0].text, at)
        if not all(each.text.strip() for each in variants):
            self._report(at, "a draft allows no empty variant, so that one is now '…'")
        if any(each.text.strip() and tidied(each.text) != each.text for each in variants):
            self._report(at, "a text with variants loses its doubled, leading and trailing spaces")
        variants = [each._replace(text=tidied(each.text) or "…") for each in variants]
        return passage(variants, self._notation.condition)

    def _fixed(self, script: Script, at: Location, why: str) -> str:
        """Give the text that a script has at the start of play."""
        text = str(evaluate(script, self._initial))
        if any(isinstance(node, Operation) and node.op is Op.IF for node in walk(script)):
            self._report(at, f"{why}, so it is always {quoted(text)}")
        return text

    def _prose(self, text: str, at: Location) -> str:
        if not text:
            self._report(at, "a draft allows no empty text, so it is now one space")
        if has_variants(text) and tidied(text) != text:
            self._report(at, "a text with '{if ' in it loses its doubled, leading and trailing spaces")
        return escaped(text) if has_variants(text) else text or " "

    def _report(self, at: Location, message: str) -> None:
        self._findings.add("conversion-changes", at, message)
