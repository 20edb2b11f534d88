"""The stack's regressions, against scikit-learn and by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, RidgeCV

from fairdice.maths.arrays import one_hot
from fairdice.models.boosting import Boosting, boosted
from fairdice.models.candidates import BoostedTrees
from fairdice.models.fitting import Rows
from fairdice.models.linear_models import logistic, ridge
from fairdice.models.stacking import calibrated

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(1, 60))
def test_ridge_is_scikit_learns_with_few_columns_or_more_than_rows(seed, columns):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(40, columns)) + 3
    x = np.hstack([x, x[:, :1], np.ones((40, 1))])
    y = x[:, :1] + rng.normal(size=(40, 3)) * [0.1, 1, 10]
    theirs = RidgeCV(np.geomspace(1e-3, 1e6, 10), alpha_per_target=True).fit(x, y)
    np.testing.assert_allclose(ridge(x, y), np.vstack([theirs.intercept_, theirs.coef_.T]), atol=1e-5)


@given(SEEDS)
def test_logistic_regression_is_scikit_learns_and_gives_an_unseen_label_no_chance(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 4))
    label = (x[:, :3] + rng.gumbel(size=(200, 3))).argmax(axis=1)
    weights = logistic(x, one_hot(label, 4))
    chances = special.softmax(weights[:1] + x @ weights[1:], axis=1)
    np.testing.assert_allclose(chances[:, :3], LogisticRegression(tol=1e-8).fit(x, label).predict_proba(x), atol=2e-3)
    assert chances[:, 3].max() < 1e-9


@given(SEEDS)
def test_calibration_is_scikit_learns_with_one_more_event_in_each_block(seed):
    rng = np.random.default_rng(seed)
    chances = rng.integers(1, 20, 100) / 20
    happened = rng.random(100) < chances
    rates = IsotonicRegression().fit_transform(chances, happened)
    for rate in np.unique(rates):
        block = np.isclose(rates, rate)
        prior_rows = 1 / chances[block].mean()  # which hold one event
        expected = (rate * block.sum() + 1) / (block.sum() + prior_rows)
        assert calibrated(chances, happened)[block] == pytest.approx(expected)


def test_each_round_of_boosting_takes_its_rate_of_what_is_left():
    bins = np.array([[0, 0, 1, 1] * 2])
    trees, values = boosted(bins, 8.0 * bins.T, np.arange(8) >= 4, Boosting(0.5, 2, 3, 1))
    assert len(trees) == 4 and [own.ravel().tolist() for own in values] == [[4], [-2, 2], [-1, 1], [-0.5, 0.5]]


def test_a_labels_leaf_takes_a_newton_step():
    """Two rows at a chance of a half leave 1, with a curvature of a half, and the prior adds 1 to that."""
    bins = np.array([[0, 0, 1, 1] * 2])
    _, values = boosted(bins, one_hot(bins[0], 2), np.arange(8) >= 4, Boosting(0.3, 2, 1, 1), labelled=True)
    np.testing.assert_allclose(values[1], [[0.2, -0.2], [-0.2, 0.2]])


def test_boosting_stops_where_the_held_rows_gain_no_more():
    bins = np.array([[0, 0, 1, 1] * 2])
    y = np.array([[0, 0, 8, 8, 1, 1, 7, 7]], float).T
    assert len(boosted(bins, y, np.arange(8) >= 4, Boosting(0.5, 2, 50, 1)).trees) == 3


def test_boosted_trees_tell_apart_many_labels_that_no_plane_parts():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=(3000, 3)) * 1.0
    label = (x[:, 0] % 2 * 6 + x[:, 1] + 2 * (x[:, 2] == 1)).astype(int)
    rows = Rows(x, 0 * label, 1, one_hot(label, 12), np.arange(3000), True)
    assert np.sum(BoostedTrees().fit(rows, 0)(x, rows.head) * rows.y, axis=1).min() > 0.9
