"""Questions on what happened."""

from collections import defaultdict
from collections.abc import Iterator

from narrative_assets.evaluation.tasks.candidate import Candidate, Choice, by_distance
from narrative_assets.evaluation.tasks.positions import Sample, Turn


def events(sample: Sample) -> Iterator[Candidate]:
    """Ask which of two outcomes of one scene came about."""
    seen: dict[str, dict[str, Turn]] = defaultdict(dict)
    for position in sample.positions.values():
        for turn in position.turns[-1:]:
            seen[turn.encounter.id][turn.reaction.id] = turn
    for position in sample.positions.values():
        for index, turn in enumerate(position.turns):
            for other in seen[turn.encounter.id].values():
                if other.option is not turn.option and turn.outcome and other.outcome:
                    right, wrong = (Choice(each.outcome, (each.reaction.id,)) for each in (turn, other))
                    yield Candidate(position, "Which of these happened?", right, wrong, by_distance(position, index))
