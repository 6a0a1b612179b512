"""Proposes moves by picking a decision in a play, at which the play might have gone another way."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

from narrative_assets.balance.decision import OWNER, Decision, Plan
from narrative_assets.balance.sampler import Turn
from narrative_assets.balance.template import Template
from narrative_assets.engine import vm
from narrative_assets.engine.program import gate_of
from narrative_assets.engine.reference import evaluate
from narrative_assets.storyworld.model import SetSpool
from narrative_assets.storyworld.scripts import Pointer, Script

_FURTHEST_BACK = 6


class Proposer:
    """Makes plans for one world. New values have `decimals` decimals."""

    def __init__(self, template: Template, rng: Random) -> None:
        self.template, self.rng, self.decimals = template, rng, 2
        self.world = world = template.filled(lambda number, sign: Pointer((OWNER, str(number)), sign))
        self.reactions = list(world.reactions())
        self.options = [option for option in world.options() for _ in option.reactions]  # by reaction
        self.candidates = [e for spool in world.spools for e in world.encounters if spool.id in e.spools]
        self._cells = [(OWNER, str(number)) for number in range(len(template.origin))]
        # By encounter: the reactions that link to it, and those that activate one of its spools.
        self._links: dict[str | None, list[int]] = defaultdict(list)
        self._openers: dict[str, list[int]] = defaultdict(list)
        for n, reaction in enumerate(self.reactions):
            self._links[reaction.consequence].append(n)
            for effect in reaction.effects:
                if isinstance(effect, SetSpool) and effect.to is not False:
                    self._openers[effect.spool].append(n)
        program = template.program
        self._homes: list[int] = program.encounter_of[program.option_of].tolist()  # by reaction

    def toward(self, number: int, turns: Sequence[Turn], values: vm.Floats, narrowly: bool) -> Plan:
        """Plan for this play to show an encounter, or else one that leads to it.

        `narrowly` also tightens another comparison on the way, for a gate that would otherwise take every play.
        """
        for _ in range(_FURTHEST_BACK):
            goal = self.world.encounters[number]
            spools = [self.template.program.flag_slots["spool", spool] for spool in goal.spools]
            chances: list[tuple[Turn, int | None]] = [
                (turn, link) for turn in turns for link in self._links[goal.id] if self._homes[link] == turn.encounter
            ]
            if goal.acceptability is not False:
                chances += [(turn, None) for turn in turns if self._selects(turn) and turn.after[spools].any()]
            if chances:
                turn, link = chances[-1] if self.rng.random() < 0.4 else self.rng.choice(chances)
                decision = self._decision(turn.after if link is None else turn.before, values)
                if link is None:
                    plan, scripts = decision.select(goal, self.candidates), [goal.acceptability]
                else:
                    option, reaction = self.options[link], self.reactions[link]
                    plan, scripts = decision.react(option, reaction), [gate_of(option), reaction.desirability]
                return decision.tighten(scripts) | plan if plan and narrowly else plan
            leads = self._links[goal.id] or [n for spool in goal.spools for n in self._openers[spool]]
            if not leads:
                break
            number = self._homes[self.rng.choice(leads)]
        return None

    def onward(self, turns: Sequence[Turn], values: vm.Floats) -> Plan:
        """Plan for a play that is stuck or exhausted to go on."""
        last = turns[-1]
        if last.reaction == vm.NONE:
            decision = self._decision(last.before, values)
            gates = [gate_of(option) for option in self.world.encounters[last.encounter].options]
        else:
            decision = self._decision(last.after, values)
            gates = [each.acceptability for each in self.candidates if decision.is_waiting(each)]
        return decision.any_of(decision.force(gate, True) for gate in gates)

    def aside(self, turns: Sequence[Turn], values: vm.Floats) -> Plan:
        """Plan for one decision of this play, most often a late one, to go any other way."""
        made = [turn for turn in turns if turn.reaction != vm.NONE]
        if not made:
            return None
        turn = made[-1] if self.rng.random() < 0.5 else self.rng.choice(made)
        at_choice = self._decision(turn.before, values)
        tries: list[tuple[Decision, Script, bool]] = [
            (at_choice, gate_of(option), True) for option in self.world.encounters[turn.encounter].options
        ]
        tries += [(at_choice, each.desirability, False) for each in self.options[turn.reaction].reactions]
        if self._selects(turn):
            at_selection = self._decision(turn.after, values)
            for each in filter(at_selection.is_waiting, self.candidates):
                tries += [(at_selection, each.acceptability, True), (at_selection, each.desirability, False)]
        self.rng.shuffle(tries)
        for decision, script, is_gate in tries:
            if is_gate:
                plan = decision.force(script, not evaluate(script, decision.state))
            else:
                plan = decision.push(script, self.rng.random() < 0.5)
            if plan:
                return plan
        return None

    def _selects(self, turn: Turn) -> bool:
        return turn.reaction != vm.NONE and self.reactions[turn.reaction].consequence is None

    def _decision(self, slots: vm.Floats, values: vm.Floats) -> Decision:
        state = self.template.program.starting_at(vm.NONE, slots).initial_state()
        state.values.update(zip(self._cells, values.tolist(), strict=True))
        return Decision(state, self.template.limits, self.decimals, self.rng)
