"""The default learner's models of effects, on tables whose noise is uneven or whose practice is good already."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import fairdice
from fairdice import Dataset
from fairdice.actors.effects import InUnitsOfNoise, Noise, Preferences
from fairdice.maths.arrays import one_hot
from fairdice.models.boosting import Boosting, boosted_slopes
from fairdice.models.decision_trees import leaf_of
from fairdice.models.features import Regressor, linear


def drawn(chances, rng):
    return (chances.cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1)


def trained(x, actions, rewards):
    data = Dataset.from_arrays(observations=x, actions=actions, rewards=rewards, terminals=np.ones(len(x)))
    return fairdice.train(data)


def share_of_gap(policy, x, means, habits):
    logged = np.sum(habits * means)
    return (np.sum(policy.probabilities(x) * means) - logged) / (means.max(axis=1).sum() - logged)


@given(st.integers(0, 10**6))
def test_boosted_slopes_find_each_groups_effects_however_unevenly_it_was_treated(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=600)
    effects = rng.normal(size=(2, 3))
    habits = rng.dirichlet([8, 8, 8], 2)[group]
    surprises = one_hot(drawn(habits, rng), 3) - habits
    y = np.sum(surprises * effects[group], axis=1, keepdims=True)
    trees, values = boosted_slopes(group[None], y, surprises, np.arange(600) < 100, Boosting(0.5, 2, 60, 1))
    found = sum(own[leaf_of(tree, np.array([[0, 1]])), :, 0] for tree, own in zip(trees, values, strict=True))
    np.testing.assert_allclose(found - found[:, :1], effects - effects[:, :1], atol=0.02)


def test_preferences_are_the_logs_centred_logits_and_grow_with_the_noise():
    """At x = 1 the logits are (0, 2) and the noise is 3. At x = -1 they are (0, -2), and it stops at its least."""
    x = np.array([[1.0], [-1.0]])
    behaviour = Regressor(linear(x), np.array([[[0.0, 0], [0, 2]]]))
    noise = Noise(Regressor(linear(x), np.array([[[1.0], [2]]])), np.array(0.5))
    effects = InUnitsOfNoise(Preferences(behaviour, np.array([10.0])), noise).every_head(x)
    np.testing.assert_allclose(effects[:, :, 0], [[-30, 30], [5, -5]])


def test_an_offer_whose_takings_are_in_proportion_to_a_skewed_size_goes_to_those_whom_it_moves():
    """The largest tenth of the customers bring four fifths of the variance."""

    def customers(count, rng):
        x = np.column_stack([np.exp(1.2 * rng.normal(size=count)), rng.normal(size=(count, 3))])
        return x, special.expit(-1 + np.outer(0.6 * x[:, 1], [0, 1]))

    shares = []
    for rng in map(np.random.default_rng, range(3)):
        x, buys = customers(2000, rng)
        actions = rng.integers(2, size=2000)
        run = trained(x, actions, x[:, 0] * (rng.random(2000) < buys[np.arange(2000), actions]))
        x, buys = customers(5000, rng)
        shares.append(share_of_gap(run.policy, x, x[:, :1] * buys, 0.5))
    assert np.mean(shares) > 0.8


def changed(count, rng):
    """A marker now, at baseline, and two idle columns. Also its change, which is a fiftieth of its spread."""
    x = rng.normal(size=(count, 4))
    change = x[:, 0].copy()
    x[:, 0] = x[:, 1] + change / 50
    return x, change


def test_a_treatment_goes_to_those_whose_marker_rose_though_neither_reading_shows_that():
    shares = []
    for rng in map(np.random.default_rng, range(3)):
        x, change = changed(2000, rng)
        actions = rng.integers(2, size=2000)
        run = trained(x, actions, rng.normal(5 + 0.3 * actions * np.sign(change)))
        x, change = changed(5000, rng)
        shares.append(share_of_gap(run.policy, x, np.outer(np.sign(change), [0, 1]), 0.5))
    assert np.mean(shares) > 0.65


def test_the_clone_of_a_practice_follows_the_same_change():
    rng = np.random.default_rng(0)
    x, change = changed(2000, rng)
    habit = special.expit(2 * change)
    run = trained(x, 1 * (rng.random(2000) < habit), np.ones(2000))
    assert np.abs(run.policy.probabilities(x)[:, 1] - habit).mean() < 0.05


def test_a_practice_that_knows_more_than_the_outcomes_can_show_is_followed_more_closely():
    """Each of 4 actions' effects has 8 small slopes. The log leans toward the better actions."""
    rng = np.random.default_rng(0)
    slopes = 0.09 * rng.normal(size=(8, 4))
    x = rng.normal(size=(6000, 8))
    means = 5 + x @ slopes
    habits = special.softmax(4 * means, axis=1)
    actions = drawn(habits[:1000], rng)
    run = trained(x[:1000], actions, means[np.arange(1000), actions] + rng.normal(size=1000))
    assert share_of_gap(run.policy, x[1000:], means[1000:], habits[1000:]) > 0.75


@pytest.mark.parametrize(("effect", "winner"), [(0.25, "constant rule"), (0, "logged practice")])
def test_an_effect_that_quiet_rows_confirm_is_acted_on_though_loud_ones_leave_the_gain_in_doubt(effect, winner):
    """Half of the rows have 30 times the noise of the others."""
    rng = np.random.default_rng(1)
    loud, actions = rng.integers(2, size=(2, 2000))
    x = np.column_stack([loud, rng.normal(size=2000)])
    run = trained(x, actions, 20 + effect * actions + np.where(loud, 15, 0.5) * rng.normal(size=2000))
    assert run.summary["auto"]["winner"] == winner and not run.summary["auto"]["improves"]


def test_known_propensities_that_follow_a_hidden_prognosis_keep_the_models_of_effects_unconfounded():
    """Treating pays the first entry. Those who will do 3 better anyway are treated three times as often."""
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=(3000, 2)), rng.integers(2, size=3000)
    chance = 0.25 + 0.5 * hidden
    actions = 1 * (rng.random(3000) < chance)
    rewards = 5 + 3 * hidden + actions * x[:, 0] + rng.normal(size=3000)
    table = pd.DataFrame(x).add_prefix("state_").assign(action=actions, reward=rewards)
    log = Dataset.from_frame(table.assign(p=np.where(actions, chance, 1 - chance)), propensity_column="p")
    run = fairdice.train(log)
    assert run.summary["auto"]["winner"] == "stacked effects"
    assert share_of_gap(run.policy, x, np.outer(x[:, 0], [0, 1]), 0.5) > 0.95
