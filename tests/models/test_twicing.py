"""A second fit to a stack's errors, from other people's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairdice.models.fitting import Rows
from fairdice.models.stacking import CrossFit
from fairdice.models.twicing import confounding_part, twiced


def nearby(x, y, person):
    return twiced(CrossFit(Rows(x, np.zeros(len(x), int), 1, y, person), 0), x[:, :0]).nearby


def test_neighbours_show_what_the_stack_missed_and_none_of_a_persons_own_noise():
    """Each person has three equal rows, which would be each other's nearest."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(1000), 3)
    x, noise = rng.normal(size=(1000, 3))[person], rng.normal(size=1000)[person]
    pattern = np.sign(x.prod(axis=1))
    found = nearby(x, (2 * pattern + noise)[:, None], person)[:, 0]
    assert np.corrcoef(found, pattern)[0, 1] > 0.3 and abs(np.corrcoef(found, noise)[0, 1]) < 0.1


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 3), st.integers(1, 3))
def test_tiny_logs_with_ties_and_constants_stay_within_their_outcomes_range(seed, rows, values, outcomes):
    rng = np.random.default_rng(seed)
    y = 1.0 * rng.integers(outcomes, size=(rows, 2))
    assert np.abs(nearby(1.0 * rng.integers(values, size=(rows, 2)), y, np.arange(rows))).max() <= 2 * np.ptp(y) + 1e-6


def test_only_an_outcome_whose_pattern_goes_with_the_surprises_is_corrected():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(1000, 2))
    found = confounding_part(errors, 0.3 * errors[:, :1] + rng.normal(size=(1000, 1)), np.arange(1000))
    assert found == pytest.approx(errors * [2, 0])
