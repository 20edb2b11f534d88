"""The additive model, against the truth behind invented rows and against textbook shrinkage."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairdice.maths.arrays import one_hot
from fairdice.maths.solving import solved
from fairdice.models.additive import additive, additive_regressor
from fairdice.models.splines import columns_of

SEEDS = st.integers(0, 2**32 - 1)


def fitted(x, y):
    return additive_regressor(x, y[:, None])(x)[:, 0]


@given(SEEDS)
def test_the_levels_of_each_category_are_found_on_any_scale_and_with_filled_in_values(seed):
    rng = np.random.default_rng(seed)
    ward, site = one_hot(rng.integers(3, size=200), 3), one_hot(rng.integers(2, size=200), 2)
    ward[:10] = ward.mean(axis=0)
    x = np.hstack([rng.normal(size=(200, 2)), ward, site, rng.integers(2, size=(200, 1))])
    assert columns_of(x * rng.uniform(0.1, 9, 8) + rng.normal(size=8)).tolist() == [0, 1, 2, 2, 2, 5, 5, 7]


def test_a_categorys_levels_are_shrunk_as_random_effects_are():
    rng = np.random.default_rng(0)
    counts = np.tile([2, 40], 50)
    level = np.repeat(np.arange(100), counts)
    y = 0.5 * rng.normal(size=100)[level] + rng.normal(size=len(level))
    own = np.bincount(level, y) / counts
    kept = counts / (counts + 1 / 0.5**2)
    found = fitted(one_hot(level, 100), y)[np.cumsum(counts) - 1]
    np.testing.assert_allclose(found, y.mean() + kept * (own - y.mean()), atol=0.12)
    assert np.abs(own - found).max() > 0.8


@pytest.mark.parametrize("term", ["wave", "product", "slopes by ward", "cells"])
def test_a_bend_or_an_interaction_is_found_among_columns_that_do_nothing(term):
    rng = np.random.default_rng(1)
    z = rng.normal(size=(2000, 8))
    ward, site = rng.integers(6, size=(2, 2000))
    truth = {
        "wave": np.sin(2 * z[:, 0]),
        "product": z[:, 1] * z[:, 2],
        "slopes by ward": z[:, 3] * (-1.0) ** ward,
        "cells": (-1.0) ** (ward + site),
    }[term]
    found = fitted(np.hstack([z, one_hot(ward, 6), one_hot(site, 6)]), truth + rng.normal(size=2000))
    assert np.mean((found - truth) ** 2) < 0.1 * truth.var()


@given(SEEDS)
def test_noise_is_hardly_fitted(seed):
    rng = np.random.default_rng(seed)
    x = np.hstack([rng.normal(size=(500, 10)), one_hot(rng.integers(50, size=500), 50)])
    assert fitted(x, rng.normal(size=500)).var() < 0.07  # least squares would fit 0.24 of the variance


def test_each_multiplier_has_its_own_function():
    rng = np.random.default_rng(0)
    x, multipliers = rng.normal(size=(2, 1500, 2))
    truth = np.column_stack([1 + x[:, 0], x[:, 1] ** 2])
    y = 3 + np.sum(multipliers * truth, axis=1, keepdims=True) + 0.1 * rng.normal(size=(1500, 1))
    model = additive(x, y, multipliers, np.arange(2))
    assert model.constant == pytest.approx([3], abs=0.02)
    assert np.abs(model.functions.every_head(x)[:, :, 0] - truth).mean() < 0.02


@given(SEEDS, st.integers(1, 30))
def test_least_squares_among_repeated_columns_is_numpys(seed, rows):
    rng = np.random.default_rng(seed)
    terms = np.hstack([np.ones((rows, 1)), *(one_hot(own, 4) for own in rng.integers(4, size=(3, rows)))])
    y = rng.normal(size=(rows, 2))
    weights, _, rank, _ = np.linalg.lstsq(terms, y)
    assert solved(terms, y).rank == rank
    np.testing.assert_allclose(solved(terms, y).weights, weights, atol=1e-9)
