"""Numbers that act as categories, against the effects behind invented rows; and derived inputs of any table."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairdice.models.codes import find_codes
from fairdice.models.derived import Deriving
from fairdice.models.fitting import Rows
from fairdice.models.stacking import CrossFit


def rows_of(x, y, person=None):
    return Rows(x, np.zeros(len(x), int), 1, y.reshape(len(x), -1), np.arange(len(x)) if person is None else person)


def test_a_doctors_number_and_a_date_are_codes_and_a_rounded_age_is_not():
    rng = np.random.default_rng(0)
    age, doctor, day = rng.integers([60, 40, 100], size=(3000, 3)).T
    truth = np.sin(age / 10) + rng.normal(size=40)[doctor] + (day % 7 > 4)
    rows = rows_of(1.0 * np.column_stack([age, doctor, day]), truth + 0.5 * rng.normal(size=3000))
    assert [code.entry for code in find_codes(rows)] == [1, 2]
    assert np.mean((CrossFit(rows, 0).fitted[:, 0] - truth) ** 2) < 0.05 * truth.var()


def test_a_number_that_only_a_persons_own_rows_share_is_no_code():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 10)
    weight, frailty = rng.normal(size=(2, 200))[:, person]
    assert not find_codes(rows_of(weight[:, None].round(2), frailty, person))
    assert find_codes(rows_of(weight[:, None].round(2), frailty))


def test_a_value_is_shrunk_as_a_random_effect_and_an_unknown_one_gets_nothing():
    """Four rows with noise of twice the effects' spread keep half of their mean."""
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(2000), 4)
    y = rng.normal(size=2000)[level] + 2 * rng.normal(size=8000)
    (code,) = find_codes(rows_of(1.0 * level[:, None], y))
    encoding = code.encoding(np.ones(8000, bool))
    means = y.reshape(-1, 4).mean(axis=1) / y.std()
    assert abs(np.polyfit(means, encoding.means[:, 0], 1)[0]) == pytest.approx(0.5, abs=0.05)
    assert not encoding(np.array([[-1.0], [0.5], [2000.0]])).any()


def test_no_row_sees_its_own_noise_in_its_derived_inputs():
    rng = np.random.default_rng(0)
    level, noise = rng.integers(600, size=3000), rng.normal(size=3000)
    rows, chosen = rows_of(1.0 * level[:, None], rng.normal(size=600)[level] + noise), np.arange(3000) < 2000
    derived = Deriving(rows, 0).among(chosen)
    for inputs, own in ((derived.own, chosen), (derived.joined(rows.x[~chosen]), ~chosen)):
        assert abs(np.corrcoef(inputs[:, -1], noise[own])[0, 1]) < 0.08
        assert abs(np.corrcoef(inputs[:, -1], rows.y[own, 0])[0, 1]) > 0.4


@given(st.integers(0, 2**32 - 1), st.integers(1, 400), st.integers(1, 5))
def test_any_table_gives_finite_inputs_that_are_the_same_for_equal_rows(seed, count, width):
    rng = np.random.default_rng(seed)
    x = np.round(3 * np.exp(rng.normal(size=(count, width)))) * rng.choice([0, 1, 1, 1e6], width)
    y = np.column_stack([np.abs(x[:, 0] - x[:, -1]) > 2, x[:, 0] % 2]) * rng.integers(2, size=2)
    derived = Deriving(rows_of(x, y), seed).among(rng.random(count) < rng.random())
    joined = derived.joined(np.vstack([x, -x, x]))
    assert np.isfinite(derived.own).all() and np.isfinite(joined).all()
    assert np.array_equal(joined[:count], joined[-count:])
