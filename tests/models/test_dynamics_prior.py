"""What a dynamics model is told of a smooth and noisy world, whose true means are known."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tasks import episodes

from fairdice.data.store import build_store
from fairdice.models.dynamics import ending_chance, transition
from fairdice.models.dynamics_prior import Prior
from fairdice.models.exogenous import exogenous_entries
from fairdice.models.features import quadratic
from fairdice.models.simulators import Recipe, resampled_models, validated_model


@given(st.integers(0, 10**6))
def test_an_entry_is_not_exogenous_if_an_action_moves_it_through_another_or_by_its_square(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(1000, 6))
    weather, speed, _, _, _, push = inputs.T
    noisy = np.column_stack([push + weather, speed, push**2]) + rng.normal(size=(1000, 3))
    changes = np.column_stack([np.square(weather), noisy, 0 * push])
    assert exogenous_entries(quadratic(inputs, 200), inputs, changes).tolist() == [True, False, False, False, True]


def means(x, heat):
    """Of the next room's and outside temperatures, and of the reward."""
    room, outside = x.T
    return np.column_stack([0.8 * room + 0.1 * outside + 0.3 * heat, 0.9 * outside]), 3 - room**2 - heat**2


@pytest.fixture(scope="module")
def store():
    rng = np.random.default_rng(0)
    heat = rng.uniform(-1, 1, (40, 60))
    states, rewards = [rng.normal(0, 0.5, (60, 2))], []
    for own in heat:
        following, reward = means(states[-1], own)
        states.append(rng.normal(following, 0.2))
        rewards.append(reward)
    x = np.swapaxes(states, 0, 1)
    return build_store(episodes(x[:, :-1], heat.T[:, :, None], np.transpose(rewards)[:, :, None], x[:, -1]), False)


def predicted(model, store, x, heat):
    scaler = store.observation_scaler
    still, stream = np.zeros(len(x)), np.arange(len(x))
    following, rewards, *_ = transition(model, scaler(x), heat[:, None], still, jax.random.key(0), stream)
    return np.asarray(following) / np.asarray(scaler.factor) + np.asarray(scaler.shift), np.asarray(rewards)[:, 0]


def test_the_chosen_model_learns_less_noise_and_neither_steers_the_weather_nor_ends_an_episode(store):
    rng = np.random.default_rng(1)
    x, heat = rng.normal(0, 0.4, (2000, 2)), rng.uniform(-1, 1, 2000)
    _, recipe = validated_model(store, np.arange(60), Recipe(32), 0)
    plain, told = (resampled_models(store, np.arange(60), 1, own, 0)[0] for own in (Recipe(32), recipe))
    errors = [np.mean((predicted(own, store, x, heat)[0] - means(x, heat)[0]) ** 2) for own in (plain, told)]
    assert errors[1] < errors[0] / 2
    for model, moved in ((plain, True), (told, False)):
        outside = [predicted(model, store, x * [sign, 1], sign * heat)[0][:, 1] for sign in (1, -1)]
        assert np.allclose(*outside, atol=1e-5) != moved
    assert ending_chance(told, store.observation_scaler(x), heat[:, None]).max() < 1e-9


def test_the_trend_keeps_the_bowl_of_a_squared_cost(store):
    (model,) = resampled_models(store, np.arange(60), 1, Recipe(32, prior=Prior.of(store)._replace(trend=True)), 0)
    x, heat = np.array([[0.0, 0], [1, 0], [-0.5, 1]]), np.array([0, 0, 0.8])
    assert predicted(model, store, x, heat)[1] == pytest.approx([3, 2, 2.11], abs=0.005)
