"""Episodes as rows of `episodes`, `episode_steps` and `alternatives`."""

from typing import Any

import msgspec

from narrative_assets.store.schema.episodes import ALTERNATIVES, EPISODE_STEPS, EPISODES
from narrative_assets.store.table_store import TableStore
from training.agent.turns import Episode, format_situation


class EpisodeLog:
    """Buffers episodes as table rows. Writing a part again replaces it, so a resumed run records nothing twice."""

    def __init__(self, store: TableStore, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._rows: tuple[list[dict[str, Any]], ...] = ([], [], [])

    def add(self, episode: Episode, name: str, policy: str, step: int | None = None) -> None:
        """Buffer an episode's rows. `step` is the step of training, and None for a held-out game."""
        episodes, steps, alternatives = self._rows
        key, game = {"run_id": self._run_id, "episode_id": f"{self._run_id}/{name}"}, episode.game
        episodes.append(
            key
            | {"policy": policy, "held_out": step is None, "step": step, "kind": game.kind, "level": game.level}
            | {"game": game.name, "won": episode.won, "score": episode.score, "turns": len(episode.turns)}
        )
        for number, turn in enumerate(episode.turns):
            steps.append(
                key
                | {
                    "turn": number,
                    "state": format_situation(turn.situation),
                    "command": turn.command,
                    "outcome": turn.outcome,
                }
                | {"fallback": turn.chosen is None, "reward": turn.reward}
                | ({} if step is None else {"curiosity": turn.curiosity, "discounted_return": turn.discounted})
            )
            alternatives += (
                key
                | {"turn": number, "alternative": place, "reply": each.text, "fault": each.fault}
                | (msgspec.structs.asdict(each.reply) if each.reply else {})
                | {"confidence": each.confidence, "chosen": place == turn.chosen, "executed": each.executed}
                | {"vrcli": each.vrcli, "score": None if step is None or turn.chosen is None else each.score}
                for place, each in enumerate(turn.alternatives)
            )

    def write(self, part: str) -> None:
        """Write the buffered rows as one part of each table."""
        # The episodes last, so that none is seen without its steps.
        for table, rows in reversed(list(zip((EPISODES, EPISODE_STEPS, ALTERNATIVES), self._rows, strict=True))):
            self._store.write(table, f"{self._run_id}-{part}", table.frame(rows))
            rows.clear()
