"""The test of no effect, on logs where the truth is known."""

import numpy as np
import pytest

from fairdice.models.score_tests import no_effect_chances


def log(seed, people=150, steps=6):
    """A number, a category of eight levels, and three actions. Errors have heavy tails, and last within a person."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), steps)
    x = np.column_stack([rng.normal(size=len(person)), np.eye(8)[rng.integers(8, size=people)][person]])
    chosen = np.eye(3)[rng.integers(3, size=people)][person]
    return x, chosen, rng.standard_t(3, size=(200, people, 1))[:, person], person


def test_no_effect_is_rejected_at_most_as_often_as_the_level_says():
    x, chosen, errors, person = log(0)
    chances = no_effect_chances(x, chosen - 1 / 3, errors, person)
    assert np.mean(chances < 0.05) <= 0.06 and np.mean(chances < 0.5) > 0.15
    assert np.mean(no_effect_chances(x, chosen - 1 / 3, errors, np.arange(len(x))) < 0.05) > 0.5


@pytest.mark.parametrize(
    "size",
    [lambda x: 1, lambda x: x[:, 0], lambda x: x[:, 0] ** 2 - 1, lambda x: x[:, 1:] @ np.resize([1, -1], 8)],
    ids=["for all", "slope", "parabola", "levels"],
)
def test_an_effect_is_found_even_if_it_is_none_on_average(size):
    x, chosen, errors, person = log(1, people=900)
    errors = errors[:2]
    errors[0, :, 0] += 1.5 * (chosen[:, 2] - 1 / 3) * size(x)
    with_effect, without = no_effect_chances(x, chosen - 1 / 3, errors, person)
    assert with_effect < 1e-4 and without > 0.05
