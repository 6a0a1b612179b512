import os
import re
import subprocess
import sys
from hashlib import blake2b

import pytest
from msgspec.structs import replace

import narrative_assets as na
from narrative_assets.generation import procedural
from narrative_assets.generation.catalogues import STRUCTURES
from narrative_assets.generation.configs import ConfigSpace
from narrative_assets.generation.procedural.grammar import Slot, expand, parse
from narrative_assets.generation.procedural.library import library
from narrative_assets.generation.procedural.voice import Voice
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.schema import draft_json

SPACE = ConfigSpace(SpaceSettings())
RANGES = {
    "default": (SpaceSettings(), 48),
    "short": (SpaceSettings(min_encounters=5, max_encounters=8), 32),
    "long": (SpaceSettings(min_encounters=130, max_encounters=130), 4),
    "crowded": (SpaceSettings(6, 12, 20, 40, 5, 12, 6, 8, 5, 8), 8),
    "bare": (SpaceSettings(max_characters=2, min_spools=1, max_spools=1, min_axes=1, max_axes=1), 8),
}


def write(config, seed=0):
    return procedural.write_draft(config, seed, SPACE.catalogue)


def passages(draft):
    for scene in draft.scenes:
        yield scene.text
        for choice in scene.choices:
            yield choice.text
            yield from (outcome.text for outcome in choice.outcomes)


def verdict_on(config, draft):
    sizes = {name: getattr(config, name) for name in ("characters", "encounters", "spools", "endings", "themes")}
    return na.judge(draft_json(draft), na.Brief(**sizes))


@pytest.fixture(scope="module", params=RANGES)
def stories(request):
    settings, count = RANGES[request.param]
    space = ConfigSpace(settings)
    configs = [replace(space.config(1, n), structure=STRUCTURES[n % 4]) for n in range(count)]
    return [(config, write(config)) for config in configs]


def test_the_counts_are_the_configs(stories):
    for config, draft in stories:
        assert (len(draft.cast), len(draft.scenes)) == (config.characters, config.encounters)
        assert sum(not scene.choices for scene in draft.scenes) == config.endings
        assert len({scene.act for scene in draft.scenes}) == len(draft.acts) == config.spools
        outcomes = [outcome for scene in draft.scenes for choice in scene.choices for outcome in choice.outcomes]
        changed = [effect.split()[0].split(".") for outcome in outcomes for effect in outcome.effects if "." in effect]
        assert {cell[0] for cell in changed} == {member.id for member in draft.cast}
        assert {cell[1] for cell in changed} == set(config.axes)
        assert any(len(cell) == 3 for cell in changed)


def test_the_judge_accepts_them_and_finds_nothing_out_of_reach(stories):
    for config, draft in stories:
        verdict = verdict_on(config, draft)
        assert verdict.accepted, (config, verdict.rejection)
        assert verdict.scores["structural_completeness"] == verdict.metrics["reached_share"] == 1
        assert {finding.code for finding in verdict.diagnostics} <= {"unread-effect"}, config


def test_every_play_ends_and_some_find_the_secret(stories):
    for config, draft in stories:
        world = na.load(draft_json(draft).encode())
        assert {outcome.kind for outcome in na.rehearse(world, plays=300, seed=0).outcomes} == {"ending"}
        # With its choices taken away the secret scene is an ending, whose probability rehearsal reports.
        secret = draft.scenes[-config.endings - 1]
        scenes = (replace(s, choices=()) if s is secret else s for s in draft.scenes if s.id != "truth")
        cut = replace(draft, scenes=tuple(scenes))
        outcomes = na.rehearse(na.load(draft_json(cut).encode()), plays=2000, seed=0).outcomes
        assert 0.02 <= sum(outcome.probability for outcome in outcomes if outcome.encounter == secret.id) <= 0.2


def test_two_options_are_always_open(stories):
    for n, (_, draft) in enumerate(stories):
        game = na.Game(na.load(draft_json(draft).encode()))
        while options := game.open_options:
            assert len(options) >= 2
            game.choose(options[(n + len(game.history)) % len(options)])
        assert game.stopped == "ending"


def test_the_text_is_clean_and_unrepeated(stories):
    for config, draft in stories:
        texts = list(passages(draft))
        assert len(set(texts)) == len(texts)
        assert "procedural" in draft.about
        assert all(theme in draft.scenes[0].text for theme in config.themes)
        for text in texts:
            assert re.fullmatch(r"“?[A-Z].*[.?!]”?", text), text
            assert not re.search(r"[\[\]{}|]|  | [,.]|\. [a-z]|\b[Aa] [aeio]|\b(the|a|of) (the|a) \1\b", text), text


@pytest.mark.parametrize(
    "change",
    [
        {"setting": "a zoo"},
        {"themes": ("ice", "salt")},
        {"axes": ("Timid_Bold", "Cold_Warm")},
        {"tone": "breezy"},
    ],
)
def test_the_configs_words_reach_the_story(change):
    text = " ".join(passages(write(replace(SPACE.config(0, 0), **change)))).lower()
    (value,) = change.values()
    for wanted in [value] if isinstance(value, str) else value:
        assert any(pole in text for pole in wanted.lower().split("_"))


def test_each_structure_has_its_own_mechanism():
    config = replace(SPACE.config(0, 0), encounters=24)
    for structure in STRUCTURES:
        scenes = write(replace(config, structure=structure)).scenes
        order = {scene.id: n for n, scene in enumerate(scenes)}
        links = [(s.id, o.next) for s in scenes for choice in s.choices for o in choice.outcomes]
        assert any(not target for _, target in links) == (structure == "storylets")
        assert any(target and order[target] < order[source] for source, target in links) == (structure == "hub")


def test_worlds_seldom_share_a_shape():
    def shape(draft):
        order = {scene.id: n for n, scene in enumerate(draft.scenes)}
        return str([[[order.get(o.next) for o in c.outcomes] for c in scene.choices] for scene in draft.scenes])

    assert len({shape(write(SPACE.config(2, n))) for n in range(150)}) >= 145


def test_a_draft_depends_on_the_seed_and_not_on_the_process():
    """The digest is pinned: if it changes, raise `procedural.VERSION` with it."""
    code = (
        "from narrative_assets.generation import configs, procedural\n"
        "from narrative_assets.storyworld.drafts.schema import draft_json\n"
        "space = configs.ConfigSpace(configs.SpaceSettings())\n"
        "for n in range(40): print(draft_json(procedural.write_draft(space.config(0, n), 0, space.catalogue)))"
    )
    for hash_seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONUTF8": "1"}
        output = subprocess.check_output([sys.executable, "-c", code], env=environment)
        assert (procedural.VERSION, blake2b(output, digest_size=8).hexdigest()) == (1, "ea103532e75ff14d")
    assert write(SPACE.config(0, 0), seed=1) != write(SPACE.config(0, 0), seed=0)


def test_a_catalogue_of_plain_strings_makes_good_worlds(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'settings = ["Victorian London", "a {odd} [place|thing]"]\nthemes = ["ice", "old age"]\n'
        'axes = ["Fear_Hope", "Debt_Credit", "LowBorn_HighBorn"]\ntones = ["breezy"]'
    )
    space = ConfigSpace(SpaceSettings(catalogue="mine.toml"), tmp_path)
    for config in (space.config(0, n) for n in range(12)):
        draft = procedural.write_draft(config, 0, space.catalogue)
        assert config.setting in draft.scenes[0].text
        assert verdict_on(config, draft).accepted


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encounters": 5, "endings": 5}, "too few"),
        ({"characters": 1}, "2 to 12 characters"),
        ({"structure": "maze"}, "no structure 'maze'"),
        ({"themes": ("ice",)}, "2 themes"),
    ],
)
def test_a_config_from_outside_the_space_is_refused(change, message):
    with pytest.raises(na.NarrativeError, match=message):
        write(replace(SPACE.config(0, 0), **change))


def test_another_writer_can_word_a_plan_from_its_briefs():
    plan = procedural.plan_story(SPACE.config(0, 3), 0, SPACE.catalogue)
    briefs = procedural.briefs(plan)
    draft = procedural.assemble(plan, procedural.word(plan) | {brief.key: brief.key for brief in briefs})
    assert list(passages(draft)) == [brief.key for brief in briefs]
    assert all(brief.parent in ("", *(earlier.key for earlier in briefs[:n])) for n, brief in enumerate(briefs))
    assert any("It goes this way because" in brief.text for brief in briefs)
    assert plan.config.setting in procedural.synopsis(plan)
    game = na.Game(na.load(draft_json(draft).encode()))
    step = game.choose(game.open_options[0])
    assert step.text == step.reaction


def test_the_grammar_nests_and_refuses_stray_brackets():
    template = parse("[a|b [c|{d}]]!")
    assert [expand(template, str.upper, lambda chance=chance: chance) for chance in (0.0, 0.99)] == ["a!", "b D!"]
    for broken in ("[a|b", "a]", "a|b"):
        with pytest.raises(ValueError, match="bracket"):
            parse(broken)


def test_every_template_has_only_slots_that_its_scene_can_fill():
    def slots(parts):
        for part in parts:
            if isinstance(part, Slot):
                yield part.name
            elif isinstance(part, list):
                yield from (name for alternative in part for name in slots(alternative))

    content = library()
    voice = Voice(procedural.plan_story(SPACE.config(0, 0), 0, SPACE.catalogue), lambda: 0.0)
    anywhere = {*voice.values, *voice.rules, *voice.lists, "cast", "at", "elsewhere"}
    own = [beat for premise in content.premises for beat in premise.beats + premise.secrets]
    frame = [content.opening, content.turn, content.hearing, content.revelation, *content.hubs, *content.endings]
    for beat in [*content.beats, *own, *frame]:
        moves = [text for move in beat.moves for text in (move.do, move.then, move.otherwise)]
        used = {name for text in (beat.title, beat.text, beat.sequel, *moves) for name in slots(parse(text))}
        assert used - anywhere <= (set() if beat.part == "nobody" else {"x", "he", "him", "his", "role"}), beat.id
    assert len({frozenset(premise.words) for premise in content.premises}) == 1
