import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outside.my_seams import Neighbours
from scipy import stats

from fairdice.maths.arrays import one_hot
from fairdice.models.candidates import MODELS
from fairdice.models.directions import components, main_directions
from fairdice.models.fitting import Rows
from fairdice.models.rollouts import horizons
from fairdice.models.shrinkage import cell_effect_z
from fairdice.models.stacking import CrossFit, calibrated

SEEDS = st.integers(0, 2**32 - 1)
EVERY_MODEL = MODELS | {"neighbours": Neighbours()}


@pytest.mark.parametrize(
    ("name", "labelled"), [(name, own) for name in EVERY_MODEL for own in (False, True) if own or name != "tree"]
)
def test_every_model_gives_means_or_chances(name, labelled):
    rng = np.random.default_rng(0)
    x, head = rng.integers(3, size=(900, 2)) * 1.0, rng.integers(2, size=900) * (not labelled)
    y = one_hot(x[:, 0] + head, 4) if labelled else (x[:, :1] + head[:, None])
    rows = Rows(x, head, 2 - labelled, y, np.arange(900), labelled)
    found = EVERY_MODEL[name].fit(rows, 0)(x, head)
    assert found.shape == y.shape and found.mean(axis=0) == pytest.approx(y.mean(axis=0), abs=0.05)
    assert name == "mean" or np.mean((found - y) ** 2) < 0.2 * y.var(axis=0).mean()


def test_calibration_takes_an_event_for_impossible_only_if_many_were_expected():
    """Each block gets its mean chance times (events + 1) / (expected events + 1)."""
    happened = np.arange(200) >= 199
    for low, rate in ((0.005, 0.005 / 1.5), (0.5, 0.5 / 51)):
        assert calibrated(np.repeat([low, 0.6], 100), happened)[[0, -1]] == pytest.approx([rate, 0.6 * 2 / 61])


def test_a_cross_fitted_prediction_knows_nothing_of_its_own_cluster():
    person = np.repeat(np.arange(100), 10)
    y = np.random.default_rng(0).normal(size=100)[person, None]
    rows = Rows(person[:, None] * 1.0, 0 * person, 1, y, person)
    assert np.mean((CrossFit(rows, 0).fitted - y) ** 2) > 0.9 * y.var()
    assert np.mean((CrossFit(rows._replace(person=np.arange(1000)), 0).fitted - y) ** 2) < 0.01


@given(SEEDS, st.integers(0, 3))
def test_components_are_as_few_as_the_rank_and_give_the_rewards_back(seed, rank):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(50, rank)) @ rng.normal(size=(rank, 6)) + rng.normal(size=6)
    parts, back = components(rewards)
    assert parts.shape == (50, rank + 1)
    np.testing.assert_allclose(parts @ back, rewards, atol=1e-6)


def test_a_wide_matrixs_main_directions_are_found_from_a_sketch():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(300, 3))
    x = hidden @ rng.normal(size=(3, 2000)) + 0.1 * rng.normal(size=(300, 2000))
    shift, basis = main_directions(x, 3)
    assert np.linalg.lstsq((x - shift) @ basis, hidden - hidden.mean(axis=0))[1].max() / 300 < 1e-3


def test_an_ended_episode_would_have_been_followed_as_long_as_a_later_cut_one():
    lengths, terminated = np.array([2, 5, 7, 9]), np.array([False, True, False, True])
    drawn = np.array([horizons(lengths, terminated, np.random.default_rng(seed)) for seed in range(30)])
    assert [set(column) for column in drawn.T.tolist()] == [{2}, {7, 9}, {7}, {9}]


@pytest.mark.parametrize(("share", "known"), [(0.05, 500), (0.2, 600), (0.5, 1500)])
def test_only_the_wanted_rows_and_enough_to_weigh_the_models_are_predicted(share, known):
    rng = np.random.default_rng(0)
    person = np.arange(3000) // 5
    own = rng.normal(size=(600, 2))[person]  # a person's luck, and a column that tells who they are
    x = np.column_stack([rng.normal(size=3000), own[:, 1]])
    wanted = person < 600 * share
    fitted = CrossFit(Rows(x, 0 * person, 1, x[:, :1] + own[:, :1], person), 0, wanted=wanted).fitted[:, 0]
    assert np.isfinite(fitted).sum() == known
    assert np.std((fitted - x[:, 0])[wanted]) < 0.15


@given(SEEDS, st.integers(1, 2))
def test_the_permutation_tests_moments_are_those_of_every_shuffle(seed, outputs):
    state, cell = np.array([0, 0, 0, 0, 0, 1, 1, 1, 2]), np.array([0, 0, 0, 1, 1, 2, 2, 3, 4])
    y = np.random.default_rng(seed).normal(size=(9, outputs))
    d = np.vstack([*(stats.zscore(y[state == own]) for own in (0, 1)), np.zeros(outputs)])
    shuffles = itertools.product(itertools.permutations(range(5)), itertools.permutations(range(5, 8)))
    spreads = [np.square(one_hot(cell, 5).T @ d[[*first, *second, 8]]).sum() for first, second in shuffles]
    assert cell_effect_z(state, cell, y) == pytest.approx(stats.zscore(spreads)[0], abs=1e-3)
