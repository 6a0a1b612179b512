"""Turns variants into gated copies of scenes and reactions, since If Then in a text crashes the editor."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from narrative_assets.storyworld.drafts.logic import Known, assuming, before, desirability, implied, joined, negation
from narrative_assets.storyworld.drafts.variants import Variant
from narrative_assets.storyworld.model import Encounter, Option, Reaction, World
from narrative_assets.storyworld.scripts import Event, Op, Operation, Script, Text

# By the id of an encounter or a reaction: the variants of its text.
Variants = Mapping[str, Sequence[Variant]]


def expanded(world: World, scenes: Variants, outcomes: Variants) -> World:
    """Give each variant its copy. In `world`, a reaction's `desirability` is still its condition."""
    expansion = _Expansion(scenes, outcomes)
    return replace(world, encounters=tuple(copy for each in world.encounters for copy in expansion.encounters(each)))


def _numbered(name: str, index: int) -> str:
    return f"{name}~{index + 1}" if index else name


def _possible(variants: Sequence[Variant], conditions: Iterator[Script], known: Known) -> Iterator[tuple[int, Script]]:
    """Yield each variant that can still be the first to hold, with what is left of its condition."""
    known = dict(known)
    for index, whole in zip(range(len(variants)), conditions, strict=True):
        if (condition := assuming(whole, known)) is not False:
            yield index, condition
        if condition is True:
            return
        known |= implied(condition, False)


class _Expansion:
    def __init__(self, scenes: Variants, outcomes: Variants) -> None:
        self.scenes, self.outcomes = scenes, outcomes

    def encounters(self, scene: Encounter) -> Iterator[Encounter]:
        variants = self.scenes[scene.id]
        gate = self._gate(scene.acceptability)
        unseen = negation(self._gate(Event(scene.id))) if len(variants) > 1 else True
        for index, variant in enumerate(variants):
            name = _numbered(scene.id, index)
            options = [self._option(each, scene.id, name, variant.known) for each in scene.options]
            # A scene without options would be an ending, so if none can open they all stay.
            options = [each for each in options if each.visibility is not False] or options
            acceptability = joined(Op.AND, (gate, variant.condition, unseen))
            yield Encounter(
                name, scene.title, Text(variant.text), acceptability, scene.desirability, scene.spools, tuple(options)
            )

    def _gate(self, script: Script) -> Script:
        """Let `seen` hold after any variant of its scene."""
        if isinstance(script, Event) and script.encounter:
            count = len(self.scenes[script.encounter])
            return joined(Op.OR, (Event(_numbered(script.encounter, index)) for index in range(count)))
        if isinstance(script, Operation) and script.op in (Op.AND, Op.OR, Op.NOT):
            return Operation(script.op, tuple(map(self._gate, script.operands)))
        return script

    def _option(self, option: Option, scene: str, copy: str, known: Known) -> Option:
        whens = [assuming(each.desirability, known) for each in option.reactions]
        reactions = tuple(
            replace(each, id=copy + each.id.removeprefix(scene))
            for outcome, when in zip(option.reactions, whens, strict=True)
            if when is not False or all(other is False for other in whens)
            for each in self._reactions(outcome, when, known)
        )
        visibility = self._gate(assuming(option.visibility, known))
        return Option(copy + option.id.removeprefix(scene), option.text, visibility, True, reactions)

    def _reactions(self, outcome: Reaction, when: Script, known: Known) -> Iterator[Reaction]:
        texts, count = self.outcomes[outcome.id], 0
        onward = self.scenes[outcome.consequence] if outcome.consequence else [Variant("")]
        # Outcomes are compared even where no `when` holds, so nothing may be assumed from this one's.
        for told, condition in _possible(texts, (each.condition for each in texts), known):
            arrivals = (before(outcome.effects, each.condition) for each in onward)
            for index, arrival in _possible(onward, arrivals, {**known, **texts[told].known}):
                yield Reaction(
                    _numbered(outcome.id, count),
                    Text(texts[told].text),
                    desirability(when, condition, arrival),
                    outcome.consequence and _numbered(outcome.consequence, index),
                    outcome.effects,
                )
                count += 1
