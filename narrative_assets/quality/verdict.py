"""Reads a story, plays it, and gives its verdict."""

from dataclasses import dataclass

from narrative_assets.engine.survey import Effort, Survey
from narrative_assets.parallel import collector_paused
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.conditions import Conditions
from narrative_assets.quality.custom import custom_scores, failed_gates
from narrative_assets.quality.lint import Places, lint
from narrative_assets.quality.marks import mark
from narrative_assets.reading import Reading, read
from narrative_assets.settings import Rubric
from narrative_assets.storyworld.diagnostics import ROOT, Diagnostic, Findings, by_severity

# Raise this when a verdict can change, so that stores judge their replies again.
JUDGE_VERSION = 3
# Fixed, so that a verdict depends on nothing but the story.
EFFORT = Effort(plays=1000, states=3000, plays_per_target=150, guided_steps=300_000)


@dataclass(frozen=True)
class Verdict:
    """What the judge found. `scores` are from 0 to 1, before weights. An unplayable world has no `metrics`."""

    reward: float
    accepted: bool
    scores: dict[str, float]
    metrics: dict[str, float]
    diagnostics: tuple[Diagnostic, ...]

    @property
    def rejection(self) -> str | None:
        """The code and message of the first error, or None if the world is accepted."""
        return None if self.accepted else f"{self.diagnostics[0].code}: {self.diagnostics[0].message}"


@collector_paused()
def judge(source: str | bytes | None, brief: Brief | None = None, rubric: Rubric | None = None) -> Verdict:
    """Judge the text of a storyworld or a draft. No text makes it raise, and it takes None as an empty reply."""
    return examine(read(source or ""), brief or Brief(), rubric or Rubric())[0]


def examine(reading: Reading, brief: Brief, rubric: Rubric) -> tuple[Verdict, Survey | None]:
    """Give the verdict, and the survey behind it if the world could be played."""
    if reading.world is None:
        marks = dict.fromkeys(rubric.all_weights, 0.0) | {"valid_json": float(reading.valid_json)}
        # Soundness stands in for the score that a fault has cost, and keeps it below any world that can be played.
        reward = _capped(marks | {"schema_valid": reading.soundness}, 0.0, rubric)
        return Verdict(reward, False, marks, {}, reading.diagnostics), None

    survey, findings = Survey(reading.world, EFFORT), Findings(detail=Conditions(reading).detail)
    places = Places(survey, reading.is_draft)
    found = mark(survey, brief, rubric.reader == "embeddings", places, findings)
    marks = {"valid_json": 1.0, "schema_valid": 1.0, **found.scores, **custom_scores(rubric, reading.world, brief)}
    marks = {name: round(value, 6) for name, value in marks.items()}
    refused = failed_gates(rubric, reading.world, brief)
    if findings.count("error") or refused:
        reward = _capped(marks, found.progress, rubric)
    else:
        reward = _weighted(marks, rubric)
        if reward < rubric.threshold:
            findings.add("low-reward", ROOT, _shortfall(marks, reward, rubric))
    accepted = not (findings.count("error") or refused)
    lint(survey, places, findings)
    diagnostics = by_severity([*findings.diagnostics(), *refused, *reading.diagnostics])
    return Verdict(reward, accepted, marks, found.metrics, diagnostics), survey


def _weighted(marks: dict[str, float], rubric: Rubric) -> float:
    return round(sum(float(weight) * marks[name] for name, weight in rubric.all_weights.items()), 6)


def _capped(marks: dict[str, float], progress: float, rubric: Rubric) -> float:
    """At most half the total, 3 of 6. Squeezing the scores under the cap, not cutting them off, leaves a slope."""
    cap = rubric.total / 2
    floor = min(cap, rubric.weights.valid_json * marks["valid_json"])
    rest = rubric.total - rubric.weights.valid_json
    merit = _weighted(marks | {"valid_json": 0.0}, rubric) / rest if rest else 0.0
    return round(floor + (cap - floor) * merit * (1 + progress) / 2, 6)


def _shortfall(marks: dict[str, float], reward: float, rubric: Rubric) -> str:
    weights = rubric.all_weights
    costliest = sorted((name for name in marks if marks[name] < 1), key=lambda name: (marks[name] - 1) * weights[name])
    weakest = ", ".join(f"{name} {marks[name]:.2f}" for name in costliest[:3])
    return f"the reward {reward:.2f} is below the threshold {rubric.threshold:g} (weakest: {weakest})"
