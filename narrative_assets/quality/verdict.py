"""Reads a story, plays it, and gives its verdict."""

from dataclasses import dataclass
from itertools import compress

from narrative_assets.engine.survey import Effort, Survey
from narrative_assets.parallel import collector_paused
from narrative_assets.quality import prose, scores
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.custom import custom_scores, failed_gates
from narrative_assets.quality.lint import Places, lint
from narrative_assets.quality.secrets import find_secrets
from narrative_assets.reading import Reading, read
from narrative_assets.settings import Rubric
from narrative_assets.storyworld.diagnostics import ROOT, Diagnostic, Findings, by_severity
from narrative_assets.storyworld.scripts import plain_text

# Raise this when a verdict can change, so that stores judge their replies again.
JUDGE_VERSION = 1
# Fixed, so that a verdict depends on nothing but the story.
EFFORT = Effort(plays=1000, states=3000, plays_per_target=150, guided_steps=300_000)

_MOST_UNFINISHED = 0.05
_LEAST_REACHED = 0.5


@dataclass(frozen=True)
class Verdict:
    """`scores` are from 0 to 1, before their weights. `metrics` is empty if the world could not be played."""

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
    """The verdict on the text of a storyworld or a draft. It never raises, and takes None as an empty reply."""
    return examine(read(source or ""), brief or Brief(), rubric or Rubric())[0]


def examine(reading: Reading, brief: Brief, rubric: Rubric) -> tuple[Verdict, Survey | None]:
    """The verdict, and the survey behind it if the world could be played."""
    if reading.world is None:
        marks = dict.fromkeys(rubric.all_weights, 0.0) | {"valid_json": float(reading.valid_json)}
        # Soundness stands in for the score that a fault has cost, and keeps it below any world that can be played.
        reward = _capped(marks | {"schema_valid": reading.soundness}, 0.0, rubric)
        return Verdict(reward, False, marks, {}, reading.diagnostics), None

    survey, findings = Survey(reading.world, EFFORT), Findings()
    text, secrets = _prose(survey, brief), find_secrets(survey)
    marks = {
        "valid_json": 1.0,
        "schema_valid": 1.0,
        "structural_completeness": scores.structural_completeness(survey, brief),
        "effect_diversity": scores.effect_diversity(survey),
        "secret_paths": scores.secret_paths(secrets),
        "multiple_endings": scores.multiple_endings(survey),
        "prose": text.score,
        **custom_scores(rubric, reading.world, brief),
    }
    marks = {name: round(mark, 6) for name, mark in marks.items()}
    metrics = {
        "reached_share": float(survey.shown.mean()),
        "ending_entropy": scores.entropy(scores.ending_shares(survey)),
        "dead_end_rate": survey.share("stuck", "loop"),
        "secret_reachability": secrets.reachability,
        "choice_impact": scores.choice_impact(survey),
    }
    progress = _gates(survey, text, findings)
    refused = failed_gates(rubric, reading.world, brief)
    if findings.count("error") or refused:
        reward = _capped(marks, progress, rubric)
    else:
        reward = _weighted(marks, rubric)
        if reward < rubric.threshold:
            findings.add("low-reward", ROOT, _shortfall(marks, reward, rubric))
    accepted = not (findings.count("error") or refused)
    lint(survey, Places(survey, reading.is_draft), findings)
    diagnostics = by_severity([*findings.diagnostics(), *refused, *reading.diagnostics])
    return Verdict(reward, accepted, marks, metrics, diagnostics), survey


def _prose(survey: Survey, brief: Brief) -> prose.Prose:
    program = survey.program
    met = ((program.encounters, survey.shown), (program.options, survey.opened), (program.reactions, survey.won))
    encounters, options, reactions = ([plain_text(each.text) for each in compress(*kind)] for kind in met)
    return prose.assess(encounters, options, reactions, brief.themes)


def _gates(survey: Survey, text: prose.Prose, findings: Findings) -> float:
    """Report each gate that the world fails, and say from 0 to 1 how near it comes to passing them all."""
    stuck, looping, reached = survey.share("stuck"), survey.share("loop"), float(survey.shown.mean())
    if stuck + looping > _MOST_UNFINISHED + 1e-9:
        message = f"{stuck:.1%} of plays get stuck and {looping:.1%} loop; at most {_MOST_UNFINISHED:.0%} may do either"
        findings.add("does-not-finish", ROOT, message)
    if reached < _LEAST_REACHED:
        message = f"play finds only {int(survey.shown.sum())} of the {len(survey.shown)} encounters"
        findings.add("mostly-unreached", ROOT, message)
    if text.flaw is not None:
        findings.add(text.flaw[0], ROOT, text.flaw[1])
    finishing = min(1.0, max(0.0, 1 - stuck - looping) / (1 - _MOST_UNFINISHED))
    return (finishing + min(1.0, reached / _LEAST_REACHED) + text.merit) / 3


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
