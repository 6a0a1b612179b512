import hashlib
from random import Random

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import narrative_assets as na
from benchmarks import edited_copies as edits
from benchmarks.phase_corpus import generated, phase_codes
from narrative_assets.phase import encoding, spectra
from narrative_assets.phase.similarity import probe
from narrative_assets.phase.vectors import cosine, unit
from narrative_assets.store.schema.dynamics import ARCS, TRANSITIONS
from narrative_assets.transitions.trace import ARC_POINTS

values = st.floats(-0.99, 0.99)


@pytest.fixture(scope="module")
def worlds(samples):
    return [na.load(samples / "cistern.json"), *map(generated, range(39))]


def rows(*changes):
    plain = {"world_id": "w", "from_encounter": "a", "via_option": "o", "via_reaction": "r", "to_encounter": "b"}
    plain |= {"effect_index": 0, "effect_type": "Bounded Number Effect", "character": "c", "property": "p"}
    plain |= {"value_before": 0.1, "delta": 0.2, "probability": 1.0, "turn": 0.0, "story_time": 0.0}
    return TRANSITIONS.frame(plain | change for change in changes)


@given(st.lists(st.tuples(values, values), min_size=1, max_size=8))
def test_an_effect_is_a_unitary_that_takes_the_state_before_to_the_state_after(moves):
    before, after = np.array(moves).T
    operator = encoding.effect_unitary(after - before)
    assert np.allclose(np.abs(encoding.encode_state(before)), 1)
    assert np.allclose(operator * operator.conj(), 1, atol=1e-5)
    assert np.allclose(operator * encoding.encode_state(before), encoding.encode_state(after), atol=1e-5)


@settings(max_examples=20)
@given(st.integers(0, 39), st.randoms(use_true_random=False))
def test_the_operators_of_a_play_compose_to_give_its_last_state(worlds, number, rng):
    game = na.Game(worlds[number])
    state = np.array(list(game.state.values()))
    encoded = encoding.encode_state(state)
    while game.stopped is None:
        game.choose(rng.choice(game.open_options))
        state, before = np.array(list(game.state.values())), state
        encoded = encoding.effect_unitary(state - before) * encoded
    assert game.history
    assert np.allclose(encoded, encoding.encode_state(state), atol=1e-4)


def test_bound_phasors_overlap_by_the_gaussian_that_sql_uses(built):
    found = built.rows("SELECT value_before, delta, score FROM transitions_like(0.1, -0.15)")
    before, delta, score = np.array(found).T
    overlap = (encoding.bind(before, delta) @ encoding.bind(np.array([0.1]), np.array([-0.15]))[0].conj()).real
    error = overlap / encoding.PHASES - score
    assert score.max() > 0.9
    # An estimate from 128 phases has a standard error of at most 1/16.
    assert np.sqrt((error**2).mean()) < 0.1


def test_amplitudes_are_the_square_roots_of_probabilities():
    def summed(*probabilities):
        changes = ({"probability": p, "via_option": f"o{n}", "delta": n / 4} for n, p in enumerate(probabilities))
        return encoding.superpose(encoding.describe(rows(*changes), ARCS.frame()), ["world_id"])[1]

    assert np.allclose(summed(0.36, 0.64), 0.6 * summed(1.0, 0.0) + 0.8 * summed(0.0, 1.0), atol=1e-5)


def test_a_changed_encoding_has_a_new_version():
    transitions = rows(
        {"probability": 0.7},
        {"probability": 0.3, "via_option": "p", "delta": -0.4, "perceived": "d", "to_encounter": None},
        {"probability": 0.7, "from_encounter": "b", "to_encounter": "z", "turn": 1.0, "story_time": 0.5},
    )
    arcs = ARCS.frame([{"world_id": "w", "character": "c", "property": "p", "path": np.linspace(0, 0.3, 17).tolist()}])
    vector = np.array(encoding.encode_worlds(transitions, arcs)["vector"][0], np.int8)
    assert (encoding.ENCODING_VERSION, hashlib.sha256(vector).hexdigest()[:12]) == (1, "ab7cd3f4ec59")


def test_names_text_and_file_order_do_not_change_a_vector_at_all(worlds):
    rng = Random(0)
    copies = [edits.renamed(edits.with_text_of(edits.reordered(world, rng), worlds[5]), rng) for world in worlds]
    assert not {each.id for each in copies[1].encounters} & {each.id for each in worlds[1].encounters}
    assert np.array_equal(phase_codes(copies), phase_codes(worlds))


def test_the_order_of_options_changes_only_the_sample_of_plays(worlds):
    shuffled = [edits.with_options_shuffled(world, Random(0)) for world in worlds]
    scores = list(map(cosine, phase_codes(shuffled), phase_codes(worlds)))
    assert np.median(scores) > 0.995
    assert min(scores) > 0.98


def test_an_edited_copy_is_nearest_to_its_original(worlds):
    rng = Random(0)
    scores = (
        unit(phase_codes([edits.edited_copy(world, worlds[5], rng) for world in worlds])) @ unit(phase_codes(worlds)).T
    )
    assert scores.argmax(axis=1).tolist() == list(range(len(worlds)))
    assert np.median(scores) < 0.6


def test_the_same_graph_and_text_with_other_effects_is_far(worlds):
    def dulled(reaction):
        effects = (replace(e, to=e.target) if hasattr(e, "target") else e for e in reaction.effects)
        return replace(reaction, effects=tuple(effects))

    assert cosine(*phase_codes([worlds[0], edits.with_reactions(worlds[0], dulled)])) < 0.8


def test_public_files_keep_their_vectors_when_renamed_and_reordered(public_worlds):
    names = ("diplo1", "dogs_in_a_barrel_secret_endings_spools", "gaza_doctor")
    originals, rng = [na.load(public_worlds / f"{name}.json") for name in names], Random(0)
    copies = [edits.renamed(edits.reordered(world, rng), rng) for world in originals]
    assert phase_codes(originals).any(axis=1).all()
    assert np.array_equal(phase_codes(copies), phase_codes(originals))


def test_a_world_without_a_choice_is_refused_as_a_query(worlds):
    still = replace(worlds[0], encounters=tuple(replace(each, options=()) for each in worlds[0].encounters))
    with pytest.raises(na.NarrativeError, match="No choice is ever made"):
        probe(still)


def test_a_spectrum_keeps_the_mean_and_nearly_all_the_variance_of_a_smooth_path():
    path = 0.2 + 0.5 * np.sin(np.linspace(0, 4, ARC_POINTS))
    row = spectra.encode_arcs(ARCS.frame([{"path": path.tolist()}])).select(pl.col("coefficients", "residual")).row(0)
    (mean, *waves), residual = row
    assert (mean, np.linalg.norm([*waves, residual])) == pytest.approx((path.mean(), path.std()), abs=2e-4)
    assert np.square(waves).sum() == pytest.approx(path.var(), rel=0.01)
