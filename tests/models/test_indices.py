"""Projection pursuit, against the indices behind invented rows."""

import numpy as np
import pytest

from fairdice.maths.arrays import one_hot
from fairdice.models.fitting import Rows
from fairdice.models.indices import Pursuit
from fairdice.models.stacking import CrossFit

COUNT = 1500
EVERYONE = np.ones(COUNT, bool)


def rows_of(x, y):
    return Rows(x, np.zeros(len(x), int), 1, y.reshape(len(x), -1), np.arange(len(x)))


def change(x):
    x[:, 0] = x[:, 1] + 0.02 * x[:, 0]
    return 50 * (x[:, 0] - x[:, 1])


def ratio(x):
    index = x[:, 0].copy()
    x[:, :2] = np.exp(np.column_stack([x[:, 1] + 0.2 * index, x[:, 1]]))
    return index


def flags(x):
    x[:] = x > 0.5
    return (x.sum(axis=1) - 1.85) / 1.13


@pytest.mark.parametrize("curve", [np.abs, lambda index: 1.5 * (index > 0.3)], ids=["valley", "step"])
@pytest.mark.parametrize("make", [change, ratio, flags])
def test_an_index_is_found_in_any_units_beside_what_the_columns_do_alone(make, curve):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(COUNT, 6))
    index = make(x)
    y = curve(index) + x[:, 4] ** 2 + x[:, 5] + 0.5 * rng.normal(size=COUNT)
    x *= 10.0 ** rng.integers(-3, 4, size=6)
    found = Pursuit(rows_of(x, y), 0).among(EVERYONE)(x)[:, 0]
    assert abs(np.corrcoef(found, index)[0, 1]) > 0.97


def test_noise_and_outliers_seldom_make_an_index():
    def finds(rng):
        x = rng.normal(size=(COUNT, 6))
        return bool(Pursuit(rows_of(x, x[:, 0] + np.exp(x[:, 1]) * rng.standard_t(2, COUNT)), 0).found)

    assert sum(finds(np.random.default_rng(seed)) for seed in range(20)) <= 2


def test_an_index_is_fitted_to_the_chosen_rows_alone():
    """The two halves bend along lines that are 23 degrees apart."""
    rng = np.random.default_rng(0)
    x, first = rng.normal(size=(COUNT, 3)), np.arange(COUNT) % 2 == 0
    indices = x[:, :2] @ [[3, 2], [2, 3]]
    pursuit = Pursuit(rows_of(x, np.abs(np.where(first, *indices.T))), 0)
    for chosen, index in zip((first, ~first), indices.T, strict=True):
        assert abs(np.corrcoef(pursuit.among(chosen)(x)[:, 0], index)[0, 1]) > 0.995


def test_the_stack_learns_a_protocol_on_a_change_from_baseline():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(COUNT, 6))
    chance = np.where(np.abs(change(x)) > 0.7, 0.9, 0.1)
    rows = rows_of(x, one_hot(1 * (rng.random(COUNT) < chance), 2))._replace(labelled=True)
    assert np.mean((CrossFit(rows, 0).fitted[:, 1] - chance) ** 2) < 0.1 * chance.var()
