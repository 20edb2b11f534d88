"""Minecart against MO-Gymnasium's own frames, its traps, and images in every neural learner."""

import functools

import gymnasium
import jax
import mo_gymnasium
import numpy as np
import pytest

import fairdice
import fairdice.envs
from fairdice.envs.global_random import GlobalRandom
from fairdice.networks.modules import patches

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


@functools.cache
def trip():
    return fairdice.collect("MO-Minecart-RGB", quality="skewed:noise=0", episodes=1).actions.tolist()


def play(env, seed=0):
    frames, rewards = [env.reset(seed=seed)[0]], []
    for action in trip():
        frame, reward, ended, _, _ = env.step(action)
        frames, rewards = [*frames, frame], [*rewards, reward]
        if ended:
            break
    return np.array(frames), np.array(rewards)


def test_frames_and_rewards_are_the_real_environments():
    frames, rewards = play(gymnasium.make("fairdice/MO-Minecart-RGB-v0"))
    with GlobalRandom([0]).lent():
        real = mo_gymnasium.make("minecart-rgb-v0")
        real.reset()
    with GlobalRandom([0]).lent():
        large, expected = play(real)
    np.testing.assert_array_equal(rewards, expected)
    np.testing.assert_array_equal(frames, large.reshape(-1, 48, 10, 48, 10, 3).mean(axis=(2, 4)).astype(np.uint8))
    assert rewards[-1, :2].sum() == pytest.approx(1.5) and not rewards[:-1, :2].any()


def test_a_reset_shows_the_start_and_a_seed_repeats_an_episode_in_any_instance():
    one, two = (gymnasium.make("fairdice/MO-Minecart-RGB-v0") for _ in range(2))
    first, other, again = play(one, 1), play(two, 2), play(two, 1)
    assert all(map(np.array_equal, first, again)) and not np.array_equal(first[1], other[1])


@pytest.fixture(scope="module")
def drives():
    return fairdice.collect("MO-Minecart-RGB", quality="skewed", episodes=40)


def test_the_skewed_driver_delivers_mostly_the_first_ore_and_fuel_is_not_scored(drives):
    assert drives.returns().mean(axis=0) == pytest.approx([1.14, 0.36, -1.3], abs=0.2) and drives.terminated.all()
    assert drives.observations.dtype == np.uint8 and drives.task.counted_names == ["ore_1", "ore_2"]


@pytest.mark.parametrize("learner", ["fairdice", "bc-p", "morvs-p", "modt-p"])
def test_every_neural_learner_trains_on_stacked_frames_and_acts(drives, learner):
    small = {"hidden_dim": 8, "num_layers": 1, "batch_size": 8, "total_train_steps": 60, "log_interval": 20}
    extra = {"start_batch_size": 2} if learner == "fairdice" else {"warmup_steps": 0, "front_points": 0}
    run = fairdice.train(drives, learner=learner, env_kwargs={"horizon": 5}, eval_episodes=2, **small, **extra)
    assert run.policy.actor.inner.depth == 2 and run.summary["evaluation"]["mean_return"][2] < 0
    assert learner == "fairdice" or run.metrics[-1]["policy/loss"] < run.metrics[0]["policy/loss"]


@pytest.mark.parametrize(("kernel", "stride"), [(4, 4), (3, 2)])
def test_a_dense_layer_on_patches_is_a_convolution(kernel, stride):
    rng = np.random.default_rng(0)
    x, weights = np.float32(rng.normal(size=(2, 12, 8, 3))), np.float32(rng.normal(size=(kernel, kernel, 3, 5)))
    expected = jax.lax.conv_general_dilated(
        x, weights, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(patches(x, kernel, stride) @ weights.reshape(-1, 5), expected, atol=1e-4)
