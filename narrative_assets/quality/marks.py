"""Puts the measures of a playable world together as its scores, its metrics and its gates."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from narrative_assets.engine import vm
from narrative_assets.engine.survey import Survey
from narrative_assets.quality import cast, choices, prose, reader, request, scores
from narrative_assets.quality.brief import Brief
from narrative_assets.quality.cohesion import Cohesion, Matrix, cohesion
from narrative_assets.quality.language import Codes
from narrative_assets.quality.lint import Places
from narrative_assets.quality.liveness import find_live
from narrative_assets.quality.secrets import find_secrets
from narrative_assets.quality.text import REACTION, SCENE, Mask, StoryText, reached_passages
from narrative_assets.storyworld.diagnostics import ROOT, Findings, Location, quoted
from narrative_assets.storyworld.model import scene_of

_MOST_UNFINISHED, _LEAST_REACHED, _LEAST_ENDING = 0.05, 0.5, 0.5
# With the reader, a story of this many scenes can be rejected as a collage.
_SCENES_TO_REJECT = 10
_KINDS = ("scenes", "options", "reactions")
_MISFITS_NAMED = 5


@dataclass(frozen=True)
class Marks:
    """The scores from playing and reading. `progress` says from 0 to 1 how near it is to passing every gate."""

    scores: dict[str, float]
    metrics: dict[str, float]
    progress: float


def mark(survey: Survey, brief: Brief, with_reader: bool, places: Places, findings: Findings) -> Marks:
    """Measure a world against its brief, and add a finding for each gate that it fails and each mark that it loses."""
    text, people = StoryText(reached_passages(survey)), survey.program.world.characters
    live, secrets, writing = find_live(survey), find_secrets(survey), prose.assess(text)
    progress = [*_play_gates(survey, findings), writing.merit]
    if writing.flaw is not None:
        findings.add(writing.flaw[0], ROOT, writing.flaw[1])
    for number in np.flatnonzero(text.padded).tolist():
        findings.add("boilerplate", _place(text, number, places), "a sentence here recurs in many scenes")

    mentions, in_prose = cast.find_mentions(text, people), request.in_prose(text)
    peopled = cast.cast_mark(text, mentions, people, findings, places.key("characters"))
    present = _ramp(cast.presence(survey, text, mentions, places, findings), 0.3, 0.85)
    vectors = reader.read_passages(text.without(text.boilerplate | request.lists(text))) if with_reader else None
    involved = cast.spoken_of(mentions, people), cast.concerned(survey, text, mentions.narrator)
    whole = cohesion(text, *involved, _onward(survey, text), vectors)
    doubt = whole.doubt(brief.encounters)
    progress.append(min(_cohesion_gate(text, whole, doubt, with_reader, places, findings), min(1.0, 4 * peopled)))

    shares, impact = scores.ending_shares(survey, text), choices.choice_impact(survey)
    counts = {
        "characters": int(mentions.named.any(0).sum()) + bool(people),
        "encounters": text.scene_count,
        "spools": len({spool for each in compress(survey.program.encounters, survey.shown) for spool in each.spools}),
        "endings": len(shares),
    }
    shape = [*request.size_marks(counts, brief, findings), choices.real_choices(survey, live, places, findings)]
    in_play = scores.properties_in_play(survey, live)
    axes = request.axes_mark(in_play, brief.axes, findings, places.key("authored_properties"))
    themes, setting = _topic(text, in_prose, vectors, brief, findings)
    ending, topical = survey.share("ending"), _ramp(themes, 0.05, 0.75)

    # The prose score weighs too little to keep a bare skeleton below the threshold, so the structure needs text too.
    told = _part(0.6, _ramp(writing.score * peopled, 0.2, 0.65)) * _part(0.6, 1 - doubt)
    structure = (sum(shape) / len(shape) + min(shape)) / 2 * _part(0.5, ending) * told * _part(0.25, present)
    return Marks(
        {
            "structural_completeness": structure * _part(0.8, axes) * _part(0.3, setting) * _part(0.12, topical),
            "effect_diversity": scores.effect_spread(survey, live) * _part(0.7, axes) * present,
            "secret_paths": scores.secret_paths(secrets),
            "multiple_endings": scores.ending_variety(shares)
            * ending
            * _part(0.7, choices.impact_mark(survey, impact, findings)),
            "prose": writing.score * peopled * _part(0.9, 1 - doubt) * _part(0.45, topical),
        },
        {
            "reached_share": _reached_share(survey),
            "ending_entropy": scores.entropy(shares),
            "dead_end_rate": survey.share("stuck", "loop"),
            "secret_reachability": secrets.reachability,
            "choice_impact": impact,
            "cohesion": min(whole.z),
            "on_topic": themes,
        },
        sum(progress) / len(progress),
    )


def _part(share: float, measure: float) -> float:
    """Give the factor by which a measure from 0 to 1 decides this share of a score."""
    return 1 - share * (1 - measure)


def _ramp(value: float, none: float, full: float) -> float:
    return min(1.0, max(0.0, (value - none) / (full - none)))


def _reached_share(survey: Survey) -> float:
    scenes = [scene_of(encounter.id) for encounter in survey.program.encounters]
    return len(set(compress(scenes, survey.shown))) / len(set(scenes))


def _play_gates(survey: Survey, findings: Findings) -> list[float]:
    stuck, looping, ending, reached = (
        survey.share("stuck"),
        survey.share("loop"),
        survey.share("ending"),
        _reached_share(survey),
    )
    if stuck + looping > _MOST_UNFINISHED + 1e-9:
        message = f"{stuck:.1%} of plays get stuck and {looping:.1%} loop; at most {_MOST_UNFINISHED:.0%} may do either"
        findings.add("does-not-finish", ROOT, message)
    if reached < _LEAST_REACHED:
        message = f"play finds only {int(survey.shown.sum())} of the {len(survey.shown)} encounters"
        findings.add("mostly-unreached", ROOT, message)
    if survey.share("exhausted") > 1 - _LEAST_ENDING + 1e-9:
        findings.add("no-ending", ROOT, f"only {ending:.0%} of plays reach an ending; the rest run out of scenes")
    finishing = min(
        _ramp(1 - stuck - looping, 0, 1 - _MOST_UNFINISHED), _ramp(1 - survey.share("exhausted"), 0, _LEAST_ENDING)
    )
    return [finishing, _ramp(reached, 0, _LEAST_REACHED)]


def _cohesion_gate(
    text: StoryText, whole: Cohesion, doubt: float, with_reader: bool, places: Places, findings: Findings
) -> float:
    kind, least = whole.weakest, min(whole.z)
    needed = min(2.0, 0.45 * text.scene_count**0.5)
    # Outcomes that suit other options of their scene clearly better than their own have changed places.
    if whole.within <= -1 and least >= needed:
        kind, least = REACTION, whole.within + 1
    is_collage = with_reader and text.scene_count >= _SCENES_TO_REJECT and least < needed
    if is_collage:
        message = f"the {_KINDS[kind]} fit their places hardly better than they would if shuffled"
        findings.add("incoherent-text", ROOT, message)
    if is_collage or doubt > 0.25:
        worst = [n for n in np.argsort(whole.fit, kind="stable").tolist() if text.kinds[n] == kind]
        for number in worst[:_MISFITS_NAMED]:
            message = "this passage shares no more words and people with those around it than with any others"
            findings.add("misplaced-text", _place(text, number, places), message)
    return _ramp(least, -needed, needed) if is_collage else 1.0


def _topic(
    text: StoryText, in_prose: Mask, vectors: Matrix | None, brief: Brief, findings: Findings
) -> tuple[float, float]:
    """Mark the themes together, and the setting. The reader and the words each see what the other misses."""

    def both(lexical: float, semantic: float) -> float:
        return 0.75 * max(lexical, semantic) + 0.25 * min(lexical, semantic)

    themes = {theme: request.theme_mark(text, in_prose, theme) for theme in brief.themes}
    setting = request.setting_mark(text, in_prose, brief.setting)
    if vectors is not None:
        scenes = vectors[text.kinds == SCENE]
        themes = {theme: both(lexical, reader.theme_nearness(scenes, theme)) for theme, lexical in themes.items()}
        setting = both(setting, reader.setting_nearness(scenes, brief.setting)) if brief.setting else setting
    for name, found in (*themes.items(), (brief.setting, setting)):
        if found < 0.5:
            findings.add("off-topic", ROOT, f"the story hardly speaks of {quoted(name)}, which was asked for")
    return sum(themes.values()) / len(themes) if themes else 1.0, setting


def _onward(survey: Survey, text: StoryText) -> Codes:
    """By passage: the number of the scene that a reaction links to, or -1."""
    program = survey.program
    numbers = {scene_of(program.encounters[each.row].id): each.scene for each in text.passages if each.kind == SCENE}
    links = program.machine.reactions[:, vm.NEXT].tolist()
    scenes = [*(numbers.get(scene_of(encounter.id), -1) for encounter in program.encounters), -1]
    return np.array([scenes[links[each.row]] if each.kind == REACTION else -1 for each in text.passages], np.int64)


def _place(text: StoryText, passage: int, places: Places) -> Location:
    kind, row, *_ = text.passages[passage]
    return (places.encounter, places.option, places.reaction)[kind](row)
