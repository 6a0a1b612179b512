"""Three memories: notes of this episode, facts that paid in any, and how each pattern of command has paid."""

from typing import Any

from training.agent.games.interface import View
from training.agent.settings import Improvements
from training.agent.turns import Recalled, Turn
from training.agent.vectors import TextIndex

_LONGEST_FACT = 200
_MOST_PATTERNS = 50_000


def pattern(command: str) -> str:
    """Its first and last words, such as `cook stove`, so that what is learned of one thing holds for the next."""
    first, *others = command.lower().split() or [""]
    return " ".join([first, *others[2:][-1:]])


class Memory:
    """Without the hierarchy there is one store of notes, which no episode's end clears."""

    def __init__(self, improvements: Improvements) -> None:
        self._layered, self._ivf = improvements.hierarchical_memory, improvements.ivf_memory
        self.episodic, self.semantic = TextIndex(self._ivf), TextIndex(self._ivf)
        # By pattern: the times that it was used, the times that it scored, and what came of it last.
        self.procedural: dict[str, tuple[int, int, str]] = {}

    def begin(self) -> None:
        if self._layered:
            self.episodic = TextIndex(self._ivf)

    def recall(self, view: View, count: int = 8) -> Recalled:
        """Facts get a quarter of the places, and any that notes leave."""
        notes = self.episodic.nearest(view.goal, count - count // 4)
        facts = self.semantic.nearest(view.scene, count - len(notes))
        records = (self.procedural.get(pattern(command), (0, 0, "")) for command in view.commands)
        return Recalled(tuple(notes), tuple(facts), tuple(scored / (used + 1) for used, scored, _ in records))

    def expectation(self, command: str) -> str | None:
        return self.procedural.get(pattern(command), (0, 0, ""))[2] or None

    def record(self, turn: Turn, lasting: bool) -> None:
        """Without `lasting`, nothing of a held-out game is carried to the next, where the hierarchy allows that."""
        reply = None if turn.chosen is None else turn.alternatives[turn.chosen].reply
        noted = "" if reply is None or reply.memory == turn.command else f"{reply.memory}\n"
        self.episodic.add(f"{noted}> {turn.command}\n{turn.outcome}")
        if not (lasting and self._layered):
            return
        gist = turn.outcome.strip().partition("\n")[0][:_LONGEST_FACT]
        if turn.reward > 0:
            self.semantic.add(f"> {turn.command}\n{gist}")
        key = pattern(turn.command)
        if key in self.procedural or len(self.procedural) < _MOST_PATTERNS:
            used, scored, _ = self.procedural.get(key, (0, 0, ""))
            self.procedural[key] = (used + 1, scored + (turn.reward > 0), gist)

    def state(self) -> dict[str, Any]:
        notes = [] if self._layered else self.episodic.texts
        return {"episodic": notes, "semantic": self.semantic.texts, "procedural": self.procedural}

    def restore(self, state: dict[str, Any]) -> None:
        self.episodic, self.semantic = TextIndex(self._ivf), TextIndex(self._ivf)
        for index, texts in ((self.episodic, state["episodic"]), (self.semantic, state["semantic"])):
            for text in texts:
                index.add(text)
        self.procedural = {key: (used, scored, gist) for key, (used, scored, gist) in state["procedural"].items()}
