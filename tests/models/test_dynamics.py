"""The dynamics model's components, against a world whose jumps are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tasks import episodes

import fairdice
from fairdice.data.store import build_store
from fairdice.models.coins import Coins
from fairdice.models.dynamics import ending_chance, transition
from fairdice.models.simulators import Recipe, resampled_models

DRAWS = 20_000


@pytest.fixture(scope="module")
def store():
    """A level creeps up by 0.1, but drops by 1 at a tenth of the steps. At a twentieth the episode ends, with a fine.

    A flag is up at 30% of the steps, and the last entry never changes.
    """
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(500):
        state, ended = [rng.uniform(-2, 2), 0, 1], False
        while not ended:
            kind = rng.choice(3, p=[0.85, 0.1, 0.05])
            after, ended = [state[0] + (-1 if kind == 1 else 0.1), rng.random() < 0.3, 1], kind == 2
            rows.append((state, rng.integers(2), 1 - 10.0 * ended, after, ended))
            state = after
    keys = ("observations", "actions", "rewards", "next_observations", "terminals")
    return build_store(
        fairdice.Dataset.from_arrays(**dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))), False
    )


@pytest.mark.parametrize("components", [1, 4])
def test_only_several_components_keep_a_jump_apart_from_a_usual_step(store, components):
    (model,) = resampled_models(store, np.arange(500), 1, Recipe(32, components=components), 0)
    x = store.observation_scaler(jnp.tile(jnp.array([0.0, 0, 1]), (DRAWS, 1)))
    coins = Coins.of(store)
    actions, stream = jnp.zeros(DRAWS, int), jnp.arange(DRAWS)
    after, rewards, ends, _ = transition(model, x, actions, jnp.ones(DRAWS), jax.random.key(0), stream, coins=coins)
    moves = np.array((after - x)[:, :2] / store.observation_scaler.factor[None, :2])[~np.array(ends)]
    near = np.mean(np.abs(moves[:, :1] - [0.1, -1]) < 0.1, axis=0)
    assert np.allclose(near, [0.85 / 0.95, 0.1 / 0.95], atol=0.03) == (components > 1)
    assert set(moves[:, 1].round(4)) == {0, 1} and moves[:, 1].mean() == pytest.approx(0.3, abs=0.05)
    assert ends.mean() == pytest.approx(0.05, abs=0.02) == float(ending_chance(model, x, actions)[0])
    assert float(store.scaled_rewards().max()) == 1 and rewards.mean() == pytest.approx(0.5, abs=0.2)


def test_a_columns_categories_are_tossed_as_one_die():
    """The entries are three categories, two more whose third was dropped, a number and a flag."""
    rng = np.random.default_rng(0)
    first, second = np.eye(3)[rng.integers(3, size=(2, 200))]
    x = np.column_stack([first, second[:, 1:], rng.normal(size=200), rng.integers(2, size=200)])
    store = build_store(episodes(x[:, None], np.arange(200)[:, None] % 2, np.ones((200, 1, 1))))
    shift, factor = store.observation_scaler
    means = store.observation_scaler(jnp.tile(jnp.array([0.4, 0.4, -0.1, 0.2, 0.5, 1.5, 0.3]), (DRAWS, 1)))
    luck = jax.random.uniform(jax.random.key(0), means.shape)
    coins = Coins.of(store)
    drawn = np.round(coins.tossed(means, means, luck) / factor[None] + shift[None], 4)
    np.testing.assert_allclose(drawn.mean(axis=0), [0.5, 0.5, 0, 0.2, 0.5, 1.5, 0.3], atol=0.015)
    assert (drawn[:, :3].sum(axis=1) == 1).all() and set(np.array(drawn[:, 3:5].sum(axis=1))) == {0, 1}
    slopes = jax.grad(lambda own: coins.tossed(own, own, luck).sum())(means)
    assert slopes[0].tolist() == [0, 0, 0, 0, 0, 1, 0]
