from math import comb

import pytest

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.catalogues import Setting, default_catalogue, load_catalogue


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "catalogue.toml"
    path.write_bytes(text.encode(encoding))
    return load_catalogue(path)


def test_our_lists_are_long_enough_and_without_repeats():
    ours = default_catalogue()
    assert len(ours.settings) >= 100
    assert comb(len(ours.themes), 2) >= 1000
    assert comb(len(ours.axes), 4) >= 10_000
    assert all(len(set(names)) == len(names) for names in ours.names().values())
    assert all(axis.conduct for axis in ours.axes)


def test_a_file_replaces_only_the_lists_that_it_gives(tmp_path):
    catalogue = load(tmp_path, 'themes = ["ice", "  old   age "]')
    assert catalogue.themes == ("ice", "old age")
    assert catalogue.settings == default_catalogue().settings


def test_entries_may_be_strings_or_tables_and_known_names_keep_their_details(tmp_path):
    known = default_catalogue().settings[0]
    catalogue = load(
        tmp_path,
        f'settings = ["{known.name}", "a zoo", {{ name = "a bank", stock = "gold" }}]\n'
        'axes = ["Wary_Trusting", "Fear_Hope", { id = "Idle_Busy", conduct = "duty" }]',
    )
    assert catalogue.settings == (known, Setting("a zoo"), Setting("a bank", stock="gold"))
    assert [axis.conduct for axis in catalogue.axes] == ["trust", None, "duty"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_files_are_read_as_people_save_them(tmp_path, encoding):
    assert load(tmp_path, 'tones = [\r\n  "naïve",\r\n]\r\n', encoding).tones == ("naïve",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "gives none of settings"),
        ("themes = [", "not valid TOML"),
        ('theme = ["a", "b"]', "unknown field `theme`"),
        ('themes = "a"', "Expected `array"),
        ('themes = ["a"]', "at least 2 in `themes`"),
        ("settings = []", "at least 1 in `settings`"),
        ('tones = ["dry", " "]', r"tones\[1\]"),
        ('themes = ["Love", "love"]', "'love' 2 times"),
        ('axes = ["wary-trusting"]', "as in 'Wary_Trusting'"),
        ('axes = [{ id = "A_B", conduct = "luck" }]', "conduct"),
        ('structures = ["maze"]', "choose from branch-and-merge"),
        ('settings = [{ name = "a zoo", places = ["here"] }]', "length >= 4"),
        ('settings = [{ name = "a zoo", places = ["in", "in", "out", "up"] }]', "a place twice"),
    ],
)
def test_a_bad_catalogue_is_explained_in_one_line(tmp_path, text, message):
    with pytest.raises(NarrativeError, match=message) as caught:
        load(tmp_path, text)
    assert "catalogue.toml" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(NarrativeError, match=r"cannot read the catalogue .*absent\.toml"):
        load_catalogue(tmp_path / "absent.toml")
