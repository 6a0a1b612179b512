import os
import random
import re
import subprocess
import sys
from collections import Counter
from hashlib import blake2b

import pytest
from msgspec.structs import replace

import narrative_assets as na
from narrative_assets.generation import procedural
from narrative_assets.generation.catalogues import STRUCTURES
from narrative_assets.generation.configs import ConfigSpace, brief_of
from narrative_assets.generation.procedural.grammar import RECALL
from narrative_assets.generation.procedural.library import Library, built_in_packs, library
from narrative_assets.generation.procedural.templates import clause, shared
from narrative_assets.settings import SpaceSettings
from narrative_assets.storyworld.drafts.schema import draft_json
from narrative_assets.storyworld.model import scene_of

SPACE = ConfigSpace(SpaceSettings())
PLOTS = list(library(SPACE.catalogue).plots)
RANGES = {
    "default": (SpaceSettings(), 40),
    "short": (SpaceSettings(min_encounters=5, max_encounters=8), 24),
    "long": (SpaceSettings(min_encounters=130, max_encounters=300), 4),
    "crowded": (SpaceSettings(6, 12, 20, 40, 5, 12, 6, 8, 5, 8), 8),
    "bare": (SpaceSettings(max_characters=2, min_spools=1, max_spools=1, min_axes=1, max_axes=1), 8),
}


def write(config, seed=0):
    return procedural.write_draft(config, seed, SPACE.catalogue)


def world_of(draft):
    return na.load(draft_json(draft).encode())


def configs(name):
    settings, count = RANGES[name]
    space = ConfigSpace(settings)
    return [replace(space.config(1, n), structure=STRUCTURES[n % 4]) for n in range(count)]


def steps(world, seed):
    """Yield the scene, the option, the outcome and the states around it; at the end, the ending alone."""
    game, rng = na.Game(world), random.Random(seed)
    while game.open_options:
        assert len(game.open_options) >= 2
        scene, before, option = game.text, game.state, rng.choice(game.open_options)
        yield scene, game.option_text(option), game.choose(option).text, before, game.state
    assert game.stopped == "ending"
    scenes = [scene_of(step.encounter) for step in game.history if scene_of(step.encounter) != "pause"]
    assert len(set(scenes)) == len(scenes)
    yield game.text, "", "", game.state, game.state


@pytest.fixture(scope="module", params=RANGES)
def stories(request):
    return [(config, write(config)) for config in configs(request.param)]


def test_the_counts_are_the_configs(stories):
    for config, draft in stories:
        assert (len(draft.cast), len(draft.scenes)) == (config.characters, config.encounters)
        assert sum(not scene.choices for scene in draft.scenes) == config.endings
        assert len({scene.act for scene in draft.scenes}) == len(draft.acts) == config.spools
        told = " ".join(world_of(draft).passages())
        assert all(member.name in told for member in draft.cast[1:])


def test_every_play_ends_and_repeats_no_scene(stories):
    for _, draft in stories:
        world = world_of(draft)
        assert {outcome.kind for outcome in na.rehearse(world, plays=300, seed=0).outcomes} == {"ending"}
        for seed in range(3):
            scenes = [scene for scene, *_ in steps(world, seed)]
            assert len(set(scenes)) == len(scenes)


def test_the_text_is_clean(stories):
    for config, draft in stories:
        assert "procedural" in draft.about
        assert config.setting in draft.scenes[0].text
        for text in world_of(draft).passages():
            assert re.fullmatch(r"“?[A-Z].*[.?!…]”?", text), text
            assert not re.search(r"[\[\]{}|]|  | [,.]|\. [a-z]|\b(the|a) (the|a)\b", text), text


def test_the_judge_accepts_them_and_reaches_every_scene():
    verdicts = [na.judge(draft_json(write(config)), brief_of(config)) for config in configs("default")]
    assert sum(verdict.accepted for verdict in verdicts) >= 0.95 * len(verdicts)
    assert {verdict.metrics["reached_share"] for verdict in verdicts} == {1}


def marked(pack):
    """Write into each passage the facts that the pack says it rests on, as ⟨fact⟩ or ⟨not fact⟩."""

    def claims(*conditions):
        return "".join(f" ⟨{each}⟩" for each in conditions if each and clause(each).kind == "fact")

    def text(template, *conditions):
        return RECALL.sub(lambda m: f"{{if {m[1]}}}{m[2]}{claims(m[1])}{{end}}", template) + claims(*conditions)

    def deed(old):
        echo = old.echo and old.echo + claims("favour")
        return replace(
            old,
            do=text(old.do, *old.requirements),
            then=text(old.then, old.condition),
            otherwise=text(old.otherwise),
            echo=echo,
        )

    return replace(
        pack,
        scenes=tuple(replace(s, text=text(s.text, *s.needs), choices=tuple(map(deed, s.choices))) for s in pack.scenes),
        endings=tuple(replace(each, text=text(each.text, each.condition)) for each in pack.endings),
        echoes={fact: text(echo, fact) for fact, echo in pack.echoes.items()},
    )


@pytest.mark.parametrize("plot", PLOTS)
def test_no_passage_rests_on_a_fact_that_is_not_true(plot):
    """The claims come from the packs and the truth from the engine, so nothing here trusts the planner."""
    packs = Library.of(marked(pack) for pack in built_in_packs() if pack.plot in ("", plot))
    catalogue = replace(SPACE.catalogue, settings=tuple(replace(s, outdoors=True) for s in SPACE.catalogue.settings))
    checked = 0
    for n, structure in enumerate(STRUCTURES):
        config = replace(SPACE.config(3, 4 * PLOTS.index(plot) + n), structure=structure)
        plan = procedural.plan_story(config, 0, catalogue, packs)
        world = world_of(procedural.assemble(plan, procedural.word(plan)))
        for seed in range(12):
            for *passages, state, _ in steps(world, seed):
                # A side scene's facts carry its name before two underscores.
                true = {key.split(":")[1].split("__")[-1] for key, on in state.items() if "/fact:" in key and on}
                own = {key.removeprefix("you/fact:") for key, on in state.items() if on}
                for negated, fact in re.findall(r"⟨(not )?(\w+)⟩", " ".join(passages)):
                    assert fact not in own if negated else fact in true, (config, seed, fact, passages)
                    checked += 1
    assert checked > 20


def test_beliefs_change_in_people_whom_the_step_names_and_some_are_about_beliefs():
    named, second_order, about_others = Counter(), 0, 0
    for config in configs("default"):
        draft = write(config)
        names = {member.id: member.name for member in draft.cast[1:]}
        second_order += bool(re.search(r"(\w+\.){3}\w+ [<>]=", draft_json(draft)))
        for *passages, before, after in steps(world_of(draft), 0):
            for holder, _, *about in (key.split("/") for key in after if after[key] != before[key]):
                if about and holder in names:
                    named[names[holder] in " ".join(passages)] += 1
                    about_others += about[-1] in names
    assert named[True] >= 0.95 * named.total()
    assert second_order >= 20
    assert about_others >= 20


def test_no_plot_leads_and_worlds_seldom_share_a_shape():
    def shape(draft):
        order = {scene.id: n for n, scene in enumerate(draft.scenes)}
        return str([[[order.get(o.next) for o in c.outcomes] for c in scene.choices] for scene in draft.scenes])

    drafts = [write(SPACE.config(2, n)) for n in range(120)]
    plots = Counter(draft.plot for draft in drafts)
    assert len(plots) >= 12
    assert max(plots.values()) <= 0.15 * len(drafts)
    assert len(set(map(shape, drafts))) >= 110


def test_themes_choose_the_dilemmas():
    about = {beat.id: beat.themes for _, beat in library(SPACE.catalogue).dilemmas}
    assert set(SPACE.catalogue.themes) <= {theme for themes in about.values() for theme in themes}
    for n in range(8):
        config = replace(SPACE.config(4, n), encounters=20, structure="branch-and-merge")
        themes = {theme for scene in write(config).scenes for theme in about.get(scene.id, ())}
        assert set(config.themes) <= themes


@pytest.mark.parametrize("change", [{"setting": "a zoo"}, {"axes": ("Timid_Bold",)}])
def test_the_configs_words_reach_the_story(change):
    text = " ".join(world_of(write(replace(SPACE.config(0, 0), **change))).passages()).lower()
    (value,) = change.values()
    assert any(pole in text for pole in (value if isinstance(value, str) else value[0]).lower().split("_"))


def test_the_tone_gives_the_turn_its_mood():
    moods = {re.sub(r"[\[{].*", "", line) for line in shared().moods["austere"]}
    draft = write(replace(SPACE.config(0, 0), tone="austere"))
    assert any(scene.text.startswith(tuple(moods)) for scene in draft.scenes)


def test_each_structure_has_its_own_mechanism():
    def scenes(structure):
        return write(replace(SPACE.config(0, 0), encounters=24, structure=structure)).scenes

    def linked(structure):
        nexts = [o.next for s in scenes(structure) if s.id != "pause" for c in s.choices for o in c.outcomes]
        return sum(map(bool, nexts)) / len(nexts)

    assert linked("storylets") < 0.5 < linked("branch-and-merge")
    assert [any(scene.id == "pause" for scene in scenes(each)) for each in STRUCTURES] == [False, True, False, False]
    assert sum("__" in scene.id for scene in scenes("parallel-threads")) >= 3


def test_a_draft_depends_on_the_seed_and_not_on_the_process():
    """The digest is pinned: if it changes, raise `procedural.VERSION` with it."""
    code = (
        "from narrative_assets.generation import configs, procedural\n"
        "from narrative_assets.storyworld.drafts.schema import draft_json\n"
        "space = configs.ConfigSpace(configs.SpaceSettings())\n"
        "for n in range(24): print(draft_json(procedural.write_draft(space.config(0, n), 0, space.catalogue)))"
    )
    for hash_seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONUTF8": "1"}
        output = subprocess.check_output([sys.executable, "-c", code], env=environment)
        assert (procedural.VERSION, blake2b(output, digest_size=8).hexdigest()) == (2, "de932c4e7a7e7010")
    assert write(SPACE.config(0, 0), seed=1) != write(SPACE.config(0, 0), seed=0)


def test_a_users_words_stay_text(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'settings = ["Victorian London", "a {odd} [place|thing] {if x}y{end}"]\nthemes = ["ice", "old age"]\n'
        'axes = ["Fear_Hope", "Debt_Credit", "Gefühllos_Mitfühlend"]\ntones = ["{if breezy}"]',
        "utf-8",
    )
    space = ConfigSpace(SpaceSettings(catalogue="mine.toml"), tmp_path)
    for config in (space.config(0, n) for n in range(10)):
        world = world_of(procedural.write_draft(config, 0, space.catalogue))
        assert config.setting in na.Game(world).text
        assert "mitfühlend" not in " ".join(world.passages()).lower()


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
    world = world_of(procedural.assemble(plan, procedural.word(plan) | {brief.key: brief.key for brief in briefs}))
    assert {brief.key for brief in briefs if "." not in brief.key and brief.kind != "scene"} <= set(world.passages())
    assert set(world.passages()) <= {brief.key for brief in briefs}
    assert all(brief.parent in ("", *(earlier.key for earlier in briefs[:n])) for n, brief in enumerate(briefs))
    assert plan.config.setting in procedural.synopsis(plan)
