import pickle
import subprocess
import sys
from itertools import combinations
from math import comb

import msgspec
import pytest

from narrative_assets.errors import NarrativeError
from narrative_assets.generation.configs import ConfigSpace, combination, feasible, permute
from narrative_assets.settings import SpaceSettings

SMALL = """
settings = ["a", "b"]
themes = ["x", "y", "z"]
axes = ["A_B", "C_D", "E_F"]
structures = ["hub"]
tones = ["wry"]
"""


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    return ConfigSpace(SpaceSettings(min_encounters=5, max_encounters=7, catalogue="small.toml"), tmp_path)


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 1000])
def test_the_permutation_is_one(size):
    assert sorted(permute(n, size, 7) for n in range(size)) == list(range(size))


def test_ranks_name_every_combination_once():
    assert sorted(tuple(combination(rank, 7, 3)) for rank in range(comb(7, 3))) == list(combinations(range(7), 3))


def test_the_default_space_has_the_documented_size():
    space = ConfigSpace(SpaceSettings())
    assert space.size == 102 * comb(72, 2) * sum(comb(36, k) for k in (2, 3, 4)) * (4 * 21 * 3 * 4) * 4 * 8
    assert space.size >= 382 * 10**12


def test_a_whole_space_holds_each_feasible_config_exactly_once(small):
    configs = {msgspec.structs.replace(small.config(3, n), config_id=0) for n in range(small.size)}
    sizes = [
        (characters, encounters, spools, endings)
        for characters in range(2, 6)
        for encounters in range(5, 8)
        for spools in range(2, 5)
        for endings in range(2, 6)
        if encounters - endings >= max(3, spools, characters - 1)
    ]
    assert len(configs) == small.size == 2 * 3 * 4 * len(sizes)
    assert {(c.characters, c.encounters, c.spools, c.endings) for c in configs} == set(sizes)
    assert not feasible(2, 5, 2, 5)


@pytest.mark.parametrize("n", [-1, 10**9])
def test_a_number_outside_the_space_is_refused(small, n):
    with pytest.raises(NarrativeError, match="no config"):
        small.config(0, n)


def test_numbering_is_pinned():
    """Stores rely on it. If this fails without a change to the catalogue, raise `_NUMBERING`."""
    space = ConfigSpace(SpaceSettings())
    assert space.fingerprint == "b6ce9d5d8132ad56"
    config = space.config(0, 1)
    assert (config.config_id, config.setting, config.themes) == (
        1,
        "a rooftop farm above a neon city",
        ("fear", "solitude"),
    )


def test_seeds_differ_and_a_pickled_space_agrees():
    space = ConfigSpace(SpaceSettings())
    assert space.config(0, 5) != space.config(1, 5)
    assert pickle.loads(pickle.dumps(space)).config(-4, 5) == space.config(-4, 5)


def test_the_fingerprint_follows_the_ranges_and_the_lists(small, tmp_path):
    (tmp_path / "reordered.toml").write_text(SMALL.replace('"x", "y"', '"y", "x"'))
    (tmp_path / "same.toml").write_text("# A comment changes nothing.\n" + SMALL)

    def fingerprint(**changes):
        return ConfigSpace(msgspec.structs.replace(small.settings, **changes), tmp_path).fingerprint

    assert fingerprint(catalogue="same.toml") == small.fingerprint
    others = [fingerprint(catalogue="reordered.toml"), fingerprint(max_encounters=8), fingerprint(min_axes=1)]
    assert len({small.fingerprint, *others}) == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_encounters": 8}, r"min_encounters \(10\) is above max_encounters \(8\)"),
        ({"min_characters": 1}, "min_characters is 1; it must be from 2 to 12"),
        ({"max_encounters": 10**9}, "must be from 5 to 300"),
        ({"min_encounters": 5, "max_encounters": 5, "min_endings": 5}, "need at least 8 encounters"),
        ({"catalogue": "small.toml", "min_axes": 4}, "the catalogue has only 3"),
    ],
)
def test_impossible_ranges_are_explained(small, tmp_path, changes, message):
    with pytest.raises(NarrativeError, match=message):
        ConfigSpace(SpaceSettings(**changes), tmp_path)


def test_importing_configs_loads_no_numerical_library():
    code = "import sys, narrative_assets.generation.configs; print({'numpy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
