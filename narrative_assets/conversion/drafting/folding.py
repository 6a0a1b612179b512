"""Undoes the compiler's expansion: makes the outline in which the copies of a scene or an outcome are one again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from narrative_assets.conversion.drafting.copies import OutcomeCopy, number_of, outcomes_of, plain, the_same
from narrative_assets.conversion.drafting.decisions import Case, conditions_for, first_holding, normal, tests_in
from narrative_assets.conversion.drafting.names import is_mark, scripts_of
from narrative_assets.conversion.drafting.notation import Inexpressible
from narrative_assets.conversion.drafting.passages import text_script
from narrative_assets.engine.program import gate_of
from narrative_assets.storyworld.drafts.logic import (
    assuming,
    before,
    is_condition,
    is_true,
    joined,
    negation,
    substituted,
)
from narrative_assets.storyworld.drafts.variants import Variant
from narrative_assets.storyworld.model import (
    FACT,
    Effect,
    Encounter,
    Option,
    Reaction,
    SetProperty,
    World,
    is_fact,
    scene_of,
)
from narrative_assets.storyworld.scripts import Event, Number, Op, Operation, Pointer, Script, operation, walk


def is_compiled(world: World) -> bool:
    """Say whether a world's options and reactions have the ids that the compiler gives."""
    return bool(world.characters) and all(
        number_of(option, encounter) is not None and all(number_of(r, option) is not None for r in option.reactions)
        for encounter in world.encounters
        for option in encounter.options
    )


def folded(world: World) -> World:
    """Make the outline of a compiled world that has a named start. Raises Inexpressible if it does not fold."""
    folding = _Folding(world)
    outline = replace(world, encounters=tuple(map(folding.scene, folding.scenes)), start=scene_of(world.start or ""))
    for node in (node for script in set(scripts_of(outline)) for node in walk(script) if isinstance(node, Event)):
        if node.option or node.reaction or node.encounter not in folding.scenes:
            raise Inexpressible("a script asks about one copy")
    return outline


class _Folding:
    def __init__(self, world: World) -> None:
        self.scenes: dict[str, list[Encounter]] = defaultdict(list)
        for encounter in world.encounters:
            self.scenes[scene_of(encounter.id)].append(encounter)
        if any(copies[0].id != name for name, copies in self.scenes.items()):
            raise Inexpressible("a scene's first copy is missing")
        self._player = world.characters[0].id
        self._outcomes = {option.id: outcomes_of(option) for option in world.options()}
        self._ways: dict[str, list[tuple[str, OutcomeCopy]]] = defaultdict(list)  # by scene: the copies that link to it
        for encounter in world.encounters:
            for outcome in (each for option in encounter.options for each in self._outcomes[option.id].values()):
                self._ways[scene_of(outcome.tellings[0].arrivals[0][1] or "")].append((encounter.id, outcome))
        self._gates: dict[str, Script] = {}
        self._conditions: dict[str, list[Script]] = {}  # by scene: those of its variants
        self._contexts: dict[str, list[Case]] = {}  # by copy: the cases in which it is shown
        for name, copies in self.scenes.items():
            self._read_selection(name, copies)
        self._solve_links()

    def scene(self, name: str) -> Encounter:
        copies = self.scenes[name]
        title, desirability, spools = the_same((each.title, each.desirability, each.spools) for each in copies)
        text = text_script([Variant(plain(e.text), c) for e, c in zip(copies, self._conditions[name], strict=True)])
        by_number = [{number_of(option, copy) or 0: option for option in copy.options} for copy in copies]
        if any(list(each) != sorted(each) for each in by_number) or len({not each for each in by_number}) > 1:
            raise Inexpressible("its options were moved")
        choices = (
            self._choice(f"{name}_o{n}", [(copy, each.get(n)) for copy, each in zip(copies, by_number, strict=True)])
            for n in sorted(set().union(*by_number))
        )
        return Encounter(name, title, text, self._gates[name], desirability, spools, tuple(choices))

    def _unexpanded(self, gate: Script) -> Script:
        """Write the test of whether any copy of a scene was shown as a test of the scene."""
        if not isinstance(gate, Operation):
            return gate
        first = gate.operands[0]
        copies = self.scenes.get(first.encounter or "", ()) if isinstance(first, Event) else ()
        if gate.op is Op.OR and gate.operands == tuple(Event(each.id) for each in copies):
            return first
        return Operation(gate.op, tuple(map(self._unexpanded, gate.operands)))

    def _read_selection(self, name: str, copies: list[Encounter]) -> None:
        """A copy is acceptable if its scene's gate and its own condition hold, and no copy has been shown."""
        scripts = [self._unexpanded(each.acceptability) for each in copies]
        if len(copies) == 1:
            self._gates[name] = scripts[0]
            self._settle(name, [True])
        elif all(script is False for script in scripts):
            self._gates[name] = False
        else:
            parts = [
                each.operands if isinstance(each, Operation) and each.op is Op.AND else (each,) for each in scripts
            ]
            gate = parts[-1][:-1]
            if any(each[: len(gate)] != gate or each[-1] != negation(Event(name)) for each in parts):
                raise Inexpressible("its copies differ")
            self._gates[name] = joined(Op.AND, gate)
            self._settle(name, [joined(Op.AND, each[len(gate) : -1]) for each in parts])

    def _solve_links(self) -> None:
        """Find the conditions of the scenes that only links lead to. Each may need those of the scenes before it."""
        waiting = [name for name in self.scenes if name not in self._conditions]
        while waiting:
            for name in waiting:
                cases, guesses = self._arrivals(name)
                try:
                    self._settle(name, conditions_for(cases, guesses), cases)
                except Inexpressible:
                    continue  # It is tried again once more of the scenes that lead to it are known.
            if self._conditions.keys().isdisjoint(waiting):
                raise Inexpressible("nothing tells a scene's variants apart")
            waiting = [name for name in waiting if name not in self._conditions]

    def _settle(self, name: str, conditions: list[Script], arrivals: Sequence[tuple[Case, int]] = ()) -> None:
        self._conditions[name] = conditions
        cases = first_holding([normal(each) for each in conditions], {})
        for number, copy in enumerate(self.scenes[name]):
            ways = [case for case, index in arrivals if index == number]
            always = {t: v for t, v in ways[0].items() if all(way.get(t) is v for way in ways)} if ways else {}
            own = (case for case, index in cases if index == number)
            possible = (case | always for case in own if all(always.get(t, v) is v for t, v in case.items()))
            # From here on, `seen` of this scene is true.
            self._contexts[copy.id] = [self._without(case, f"seen:{name}") for case in possible]

    def _without(self, case: Case, mark: str) -> Case:
        unwanted = is_true(Pointer((self._player, FACT + mark)))
        return {test: truth for test, truth in case.items() if test != unwanted}

    def _arrivals(self, name: str) -> tuple[list[tuple[Case, int]], list[list[Script]]]:
        """Give the cases in which links reach each copy of a scene, as they are after the link's effects."""
        numbers = {copy.id: n for n, copy in enumerate(self.scenes[name])}
        guesses: list[list[Script]] = [[] for _ in numbers]
        earlier: list[tuple[Case, tuple[Effect, ...], int]] = []
        tests: dict[Script, None] = {}
        for source, outcome in self._ways[name]:
            tests |= dict.fromkeys(_settled_by(outcome.effects))
            for condition, target in (each for telling in outcome.tellings for each in telling.arrivals):
                guesses[numbers[target or ""]].append(normal(_after(outcome.effects, condition)))
            for context in self._contexts.get(source, [{}]):
                for told, index in first_holding([each.condition for each in outcome.tellings], context):
                    conditions, targets = zip(*outcome.tellings[index].arrivals, strict=True)
                    for case, place in first_holding(conditions, told):
                        earlier.append((case, outcome.effects, numbers[targets[place]]))
                        tests |= dict.fromkeys(case)
        tests = dict.fromkeys(test for each in guesses for guess in each for test in tests_in(guess)) | tests

        @cache
        def preconditions(effects: tuple[Effect, ...]) -> list[Script]:
            return [normal(before(effects, test)) for test in tests]

        def carried(case: Case, effects: tuple[Effect, ...]) -> Case:
            truths = (assuming(each, case) for each in preconditions(effects))
            return {test: truth for test, truth in zip(tests, truths, strict=True) if isinstance(truth, bool)}

        return [(carried(case, effects), number) for case, effects, number in earlier], guesses

    def _choice(self, name: str, copies: list[tuple[Encounter, Option | None]]) -> Option:
        gates = [
            (self._contexts[copy.id], self._unexpanded(gate_of(option)) if option else False) for copy, option in copies
        ]
        offered = [
            ([self._without(case, f"chose:{name}") for case in self._contexts[copy.id]], self._outcomes[option.id])
            for copy, option in copies
            if option
        ]
        reactions = (
            _outcome(f"{name}_r{n}", [(contexts, outcomes.get(n)) for contexts, outcomes in offered])
            for n in sorted({n for _, outcomes in offered for n in outcomes})
        )
        return Option(name, the_same(o.text for _, o in copies if o), _whole(gates), True, tuple(reactions))


def _outcome(name: str, copies: list[tuple[list[Case], OutcomeCopy | None]]) -> Reaction:
    present = [(contexts, outcome) for contexts, outcome in copies if outcome]
    when = _whole([(contexts, outcome.when if outcome else False) for contexts, outcome in copies])
    effects = the_same(outcome.effects for _, outcome in present)
    following = the_same(scene_of(outcome.tellings[0].arrivals[0][1] or "") for _, outcome in present)
    own = tuple(each for each in effects if not (isinstance(each, SetProperty) and is_mark(each.target.cell)))
    return Reaction(name, text_script(_variants(present)), when, following or None, own)


def _variants(copies: list[tuple[list[Case], OutcomeCopy]]) -> list[Variant]:
    """Each copy has those variants of an outcome's text that can apply to it, in their order."""
    lists = [[Variant(each.text, each.condition) for each in outcome.tellings] for _, outcome in copies]
    if all(each == lists[0] for each in lists):
        return lists[0]
    texts: list[str] = []
    for variants in lists:
        place = len(texts)
        for each in reversed(variants):
            if each.text not in texts:
                texts.insert(place, each.text)
            place = texts.index(each.text)
    cases = [
        (case, texts.index(variants[index].text))
        for (contexts, _), variants in zip(copies, lists, strict=True)
        for context in contexts
        for case, index in first_holding([each.condition for each in variants], context)
    ]
    guesses = [[each.condition for variants in lists for each in variants if each.text == text] for text in texts]
    return list(map(Variant, texts, conditions_for(cases, guesses)))


def _whole(copies: list[tuple[list[Case], Script]]) -> Script:
    """Find the condition of which each copy has what is left in its cases."""
    scripts = [script for _, script in copies]
    if len(set(scripts)) == 1 or not all(map(is_condition, scripts)):
        return the_same(scripts)
    guesses = list(map(normal, scripts))
    cases = (
        each
        for (contexts, _), guess in zip(copies, guesses, strict=True)
        for context in contexts
        for each in first_holding([guess, True], context)
    )
    return conditions_for(cases, [guesses, []])[0]


def _after(effects: tuple[Effect, ...], condition: Script) -> Script:
    """Guess the condition that had this as its weakest precondition."""
    cells = dict.fromkeys(Pointer(each.target.cell) for each in effects if isinstance(each, SetProperty))
    results = [(value, cell) for cell in cells if isinstance(value := before(effects, cell), Operation)]
    for value, cell in sorted(results, key=lambda result: -len(list(walk(result[0])))):
        condition = substituted(condition, value, cell)
    return condition


def _settled_by(effects: tuple[Effect, ...]) -> Iterator[Script]:
    """Yield tests for the values that these effects set outright, of which no trace is left in a precondition."""
    for effect in effects:
        if isinstance(effect, SetProperty) and isinstance(effect.to, Number):
            target = Pointer(effect.target.cell)
            if is_fact(target.cell[1]):
                yield is_true(target)
            else:
                yield from (operation(op, target, effect.to) for op in (Op.GTE, Op.LTE))
