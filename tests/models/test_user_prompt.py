"""The user's template, instructions and language, and a catalogue's own fields."""

import json
from collections import Counter

import pytest

from narrative_assets.errors import NarrativeError
from narrative_assets.generation import prompts
from narrative_assets.generation.configs import ConfigSpace, config_space, stored_configs
from narrative_assets.generation.user_prompt import UserPrompt
from narrative_assets.generation.writers.registry import make_writer
from narrative_assets.settings import SpaceSettings, WriterSettings
from tests.conftest import Command
from tests.models.provider import says

TEMPLATE = "You are {{ persona }}, who knows {{ config.setting }} — well.\n{% include 'format' %}\n"
PERSONAS = ["a judge", "a nurse", "a {{ poet }}"]


@pytest.fixture
def bench(bench):
    (bench.home / "own.toml").write_text(f"[fields]\npersona = {json.dumps(PERSONAS)}\npoint_of_view = 'close'\n")
    (bench.home / "own.jinja").write_text(TEMPLATE, "utf-8")
    bench.configure('catalogue = "own.toml"\n')
    bench.server.respond = lambda body, tries: says("No.")
    return bench


@pytest.mark.parametrize("mode", ["draft", "scenes", "prose", "raw"])
def test_the_users_words_reach_every_mode_and_are_the_messages_that_are_shown(bench, mode):
    own = {"mode": mode, "prompt": "own.jinja", "language": "German", "instructions": "No {{ magic }}."}
    bench.server.respond = lambda body, tries: says(None, refusal="No.")
    bench.generate(1, **own)
    config, sent = config_space(bench.store).config(0, 0), bench.server.bodies[0]["messages"]
    assert sent == make_writer(bench.store, bench.writer(**own)).first_messages(config)
    assert sent[0]["content"].startswith(f"You are {config.fields['persona']}, who knows {config.setting} — well.\nYou")
    assert "No {{ magic }}." in sent[0]["content"] and "in German" in sent[0]["content"]
    assert "Point of view: close" in str(sent)


def test_the_command_prints_what_a_run_sends_and_writes_nothing(bench):
    before = sorted(bench.home.rglob("*"))
    (shown,) = Command(bench.home).json("prompt", 1, "--prompt", bench.home / "own.jinja", "--language", "Welsh")
    assert sorted(bench.home.rglob("*")) == before
    bench.generate(2, prompt="own.jinja", language="Welsh", repairs=0)
    assert shown in [body["messages"] for body in bench.server.bodies]


def test_a_changed_prompt_is_a_new_recipe_and_a_file_that_was_only_saved_or_moved_is_not(bench):
    def bought(**settings):
        return bench.generate(1, repairs=0, **settings)

    assert [bought(prompt="own.jinja"), bought(), bought(language="Welsh"), bought(instructions="Rhyme.")] == [1] * 4
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (bench.home / "saved.txt").write_text(TEMPLATE + "\n", encoding, newline="\r\n")
        assert bought(prompt="saved.txt") == 0
    (bench.home / "own.jinja").write_text(TEMPLATE + "Be brief.", "utf-8")
    assert [bought(prompt="own.jinja"), bought(language="Welsh")] == [1, 0]


@pytest.mark.parametrize("settings", [{}, {"mode": "raw"}, {"prompt": "own.jinja"}])
def test_a_store_keeps_the_built_in_prompt_that_it_began_with(bench, monkeypatch, settings):
    bench.generate(1, repairs=0, **settings)
    newer = {"instructions": "Newer.", "format": "Newer.", "schema": {"type": "object", "title": "Newer."}}
    monkeypatch.setattr(prompts, "todays_wording", lambda mode: newer)
    assert [bench.generate(count, repairs=0, **settings) for count in (1, 2)] == [0, 1]
    assert "Newer." not in str(bench.server.bodies)
    assert bench.generate(1, repairs=0, latest_prompt=True, **settings) == 1
    assert "Newer." in bench.server.bodies[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "Cannot read"),
        (" \n", "is empty"),
        ("PK\3\4\24\0\0\0\10\0word/document.xml", "binary"),
        ("Fine.\n{% if tone %}", "line 2"),
        ("{{ persna }}", "no variable 'persna'. It can use .*persona"),
        ("{{ config.mood }}", "mood"),
        ("{% include 'other.txt' %}", "only .format."),
        ("{{ 1 / config_id }}", "for config 0, division by zero"),
        ("{{ tone.__class__.__mro__ }}", "unsafe"),
        ("{{ themes | wordwrap }}", "for config 0, 'tuple'"),
        ("{{ tone.title }}", "`title` is a function"),
        ("{{ themes | map('upper') }}", "join"),
        ("{% if not tone %}{% set reader = 1 %}{% endif %}{{ reader }}", "'reader' is undefined"),
        ("{# nothing #}", "gives no text"),
    ],
)
def test_a_bad_template_is_named_before_any_request(bench, source, words):
    if source is not None:
        (bench.home / "bad.jinja").write_text(source)
    with pytest.raises(NarrativeError, match=f"(?s)(?=.*bad.jinja)(?=.*{words})"):
        bench.generate(1, prompt="bad.jinja")
    assert not bench.server.bodies


def rendered(folder, source, number=0):
    (folder / "some.jinja").write_text(source)
    prompt = UserPrompt(WriterSettings(prompt="some.jinja"), folder)
    return prompt.system(ConfigSpace(SpaceSettings()).config(0, number), "ours", "format")


def test_a_variable_may_be_set_in_the_branches_of_an_if(tmp_path):
    source = "{% if config_id %}{% set age = 10 %}{% else %}{% set age = 6 %}{% endif %}{{ age }}"
    assert [rendered(tmp_path, source, number) for number in (0, 1)] == ["6", "10"]


def test_random_differs_between_configs_and_not_between_runs(tmp_path):
    source = "{{ range(9999) | random }} {% for _ in 'ab' %}{{ range(9999) | random }} {% endfor %}"
    first, again, other = (rendered(tmp_path, source, number) for number in (0, 0, 1))
    assert first == again != other and len(set(first.split())) == 3


def test_the_command_needs_no_model_under_a_cap_on_cost(bench):
    bench.configure("[writer]\nmax_cost = 5\nprices.m = {input = 1, output = 2}\n")
    (shown,) = Command(bench.home).json("prompt", 0)
    assert shown[0]["role"] == "system"


def test_fields_are_dealt_evenly_and_stored_and_change_nothing_else_of_a_config(bench):
    bench.generate(6, name="procedural")
    stored = stored_configs(bench.store, "0000")
    assert Counter(config.fields["persona"] for config in stored) == dict.fromkeys(PERSONAS, 2)
    assert bench.rows("SELECT fields['persona'] FROM configs ORDER BY config_id") == [
        (config.fields["persona"],) for config in stored
    ]
    bench.configure()
    plain = config_space(bench.store)
    assert [repr(config).partition(", fields=")[0] for config in stored] == [
        repr(plain.config(0, n))[:-1] for n in range(6)
    ]
    assert len(set(stored)) == 6


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[fields]\ntone = ['a']", "the field 'tone'"),
        ("[fields]\n'point of view' = ['a']", "underscores"),
        ("[fields]\npersona = []", "no value"),
        ("[fields]\npersona = [' ']", "wrong entry"),
        ("persona = ['a']", r"under \[fields\]"),
    ],
)
def test_a_bad_field_is_named(tmp_path, text, words):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(NarrativeError, match=words):
        ConfigSpace(SpaceSettings(catalogue="own.toml"), tmp_path)
