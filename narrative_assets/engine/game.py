"""One play, a choice at a time, on the compiled engine."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from narrative_assets.engine import reference, vm
from narrative_assets.engine.outcomes import Outcome, StopKind
from narrative_assets.engine.program import Program
from narrative_assets.errors import NarrativeError
from narrative_assets.storyworld.diagnostics import quoted
from narrative_assets.storyworld.model import World
from narrative_assets.storyworld.scripts import Script, Text, cell_key


@dataclass(frozen=True)
class Step:
    """A choice and what came of it. `next` is None if nothing could be selected."""

    encounter: str
    option: str
    reaction: str
    next: str | None
    text: str


@vm.kernel
def _advance(m: vm.Machine, t: vm.Table, option: int) -> tuple[int, int, int]:
    """Start a play if the option is NONE. Gives the reaction, the next encounter, and its number of open options."""
    reaction = vm.NONE
    if option == vm.NONE:
        encounter = vm.begin(m, t, 0)
    else:
        reaction = vm.react(m, t, option, 0)
        encounter = vm.show(m, t, m.reactions[reaction, vm.NEXT], 0)
    return reaction, encounter, 0 if encounter == vm.NONE else vm.list_open(m, t, encounter, 0)


def option_path(after: Iterable[str]) -> tuple[str, ...]:
    """Check that the choices of a play so far are given as option ids, and return them."""
    path = tuple(after) if isinstance(after, Iterable) and not isinstance(after, str) else None
    if path is None or not all(isinstance(option, str) for option in path):
        raise NarrativeError(f"`after` is a list of option ids, such as ['bank_o0'], not {quoted(after)}.")
    return path


def open_after(program: Program, after: Iterable[str]) -> list[str]:
    """Make these choices, and return the ids of the options that are then open."""
    return list(_replayed(program, program.table(), after)[2])


def resume(program: Program, after: Iterable[str]) -> Program | Outcome:
    """Make these choices, and return the program that starts there, or the outcome if nothing could be selected."""
    table = program.table()
    last, encounter, _ = _replayed(program, table, after)
    if encounter == vm.NONE:
        return Outcome("exhausted", program.encounters[last].id, 1.0, 1.0, 1.0, ())
    return program.starting_at(encounter, table.state)


def _replayed(program: Program, table: vm.Table, after: Iterable[str]) -> tuple[int, int, dict[str, int]]:
    """Gives the encounter of the last choice, the present one, and the numbers of its open options."""

    def move(option: int) -> tuple[int, dict[str, int]]:
        _, arrival, count = _advance(program.machine, table, option)
        return arrival, {program.options[n].id: n for n in table.open_options[:count].tolist()}

    last, (encounter, numbers) = vm.NONE, move(vm.NONE)
    for turn, option in enumerate(option_path(after)):
        if option not in numbers:
            raise NarrativeError(f"Choice {turn + 1}, {option!r}, is not open. {_offer(numbers)}")
        last, (encounter, numbers) = encounter, move(numbers[option])
    return last, encounter, numbers


def _offer(options: Collection[str]) -> str:
    return f"Choose one of: {', '.join(options)}." if options else "The play is over."


class Game:
    """A play of a world. It has no turn limit: a loop goes on for as long as the player does."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._program = Program(world)
        self._table = self._program.table()
        self.restart()

    @property
    def encounter(self) -> str | None:
        """Return the id of the current encounter, or None if nothing could be selected."""
        return None if self._encounter == vm.NONE else self._program.encounters[self._encounter].id

    @property
    def open_options(self) -> list[str]:
        """Return the ids of the options that can be chosen now."""
        return list(self._open)

    @property
    def state(self) -> dict[str, float]:
        """Return every property's value, under keys of the form character/property[/character...]."""
        return dict(zip(map(cell_key, self._program.cells), self._table.state.tolist(), strict=False))

    @property
    def active_spools(self) -> list[str]:
        """Return the ids of the active spools."""
        slots = self._program.flag_slots
        return [spool.id for spool in self.world.spools if self._table.state[slots["spool", spool.id]]]

    @property
    def history(self) -> tuple[Step, ...]:
        """Return the steps taken so far."""
        return tuple(self._history)

    @property
    def stopped(self) -> StopKind | None:
        """Return why the play is over, or None while there is a choice to make."""
        if self._open:
            return None
        if self._encounter == vm.NONE:
            return "exhausted"
        return "stuck" if self._program.encounters[self._encounter].options else "ending"

    @property
    def title(self) -> str:
        """Return the title of the current encounter."""
        return "" if self._encounter == vm.NONE else self._program.encounters[self._encounter].title

    @property
    def text(self) -> str:
        """Return the text of the current encounter."""
        return "" if self._encounter == vm.NONE else self._say(self._program.encounters[self._encounter].text)

    def option_text(self, option: str) -> str:
        """Return an option's text in the current state."""
        return self._say(self._program.options[self._number(option)].text)

    def choose(self, option: str) -> Step:
        """Choose an option. Raises NarrativeError, and changes nothing, if it is not open."""
        number, here = self._number(option), self._program.encounters[self._encounter].id
        reaction = self._program.reactions[self._move(number)]
        self._occurred.update((("option", option), ("reaction", reaction.id)))
        step = Step(here, option, reaction.id, self.encounter, self._say(reaction.text))
        self._history.append(step)
        return step

    def undo(self) -> None:
        """Take back the last choice."""
        if not self._history:
            raise NarrativeError("There is no choice to take back.")
        earlier = self._history[:-1]
        self.restart()
        for step in earlier:
            self.choose(step.option)

    def restart(self) -> None:
        """Begin the play again."""
        self._history: list[Step] = []
        self._occurred: set[tuple[str, str]] = set()
        self._move(vm.NONE)

    def _move(self, option: int) -> int:
        reaction, self._encounter, count = _advance(self._program.machine, self._table, option)
        self._open: dict[str, int] = {self._program.options[n].id: n for n in self._table.open_options[:count].tolist()}
        if self.encounter is not None:
            self._occurred.add(("encounter", self.encounter))
        return reaction

    def _number(self, option: str) -> int:
        if option not in self._open:
            raise NarrativeError(f"The option {option!r} is not open. {_offer(self._open)}")
        return self._open[option]

    def _say(self, script: Script) -> str:
        if isinstance(script, Text):
            return script.value
        values = dict(zip(self._program.cells, self._table.state.tolist(), strict=False))
        return str(reference.evaluate(script, reference.State(values, set(self.active_spools), self._occurred)))
