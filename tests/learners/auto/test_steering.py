"""The policy gradient through a model, and what keeps it to the log's doses."""

import numpy as np
import pytest
from tasks import episodes

import fairdice
from fairdice.actors.doses import ModelledDoses
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.learners.auto.compare.separation import in_regimens
from fairdice.models.dose_support import DoseSupport
from fairdice.models.features import Regressor, linear
from fairdice.models.fitting import Rows

STEPS = 20


def units(size):
    return np.geomspace(1, 100, size)


def play(choose, count, seed, size=2, steps=STEPS):
    """Pushes, in units up to a hundred times apart, each move an entry. Distance from 0 and effort cost a little."""
    rng = np.random.default_rng(seed)
    states = [0.4 * rng.normal(size=(count, size))]
    pushes = []
    for _ in range(steps):
        pushes.append(choose(states[-1], rng) / units(size))
        states.append(states[-1] + pushes[-1])
    x, pushes = np.swapaxes(states, 0, 1), np.swapaxes(pushes, 0, 1)
    rewards = 50 - np.sum(x[:, :-1] ** 2 + 10 * pushes**2, axis=2, keepdims=True)
    return episodes(x[:, :-1], pushes * units(size), rewards, x[:, -1])


def timid(x, rng):
    return (0.1 * rng.normal(size=x.shape) - 0.03 * x) * units(x.shape[1])


@pytest.mark.filterwarnings("ignore:Some observations lie outside")
@pytest.mark.parametrize("size", [2, 4])
def test_several_actions_come_close_to_the_exact_regulator(size):
    """The Riccati recursion gives the least cost to go of each entry, over its square."""
    least = 0
    for _ in range(STEPS):
        least = 1 + 10 * least / (10 + least)
    quick = {"front_points": 0, "imitation_rounds": 0, "planning_rounds": 1, "hidden_dim": 32, "boosting_rounds": 5}
    run = fairdice.train(play(timid, 100, 0, size), **quick)
    logged, own = (play(choose, 1000, 9, size) for choose in (timid, lambda x, _: run.policy.act(x)))
    best = 50 * STEPS - least * np.mean(np.sum(own.observations[::STEPS] ** 2, axis=1))
    assert run.summary["auto"]["winner"] == "policy gradient in a model"
    assert own.returns().mean() == pytest.approx(best, abs=0.03 * (best - logged.returns().mean()))
    low, high = run.summary["auto"]["interval"]
    assert 0 < low < own.returns().mean() - logged.returns().mean() < high


@pytest.mark.parametrize("size", [2, 4])
def test_over_long_episodes_several_actions_need_a_nearly_linear_plant(size):
    plant = play(timid, 30, 0, size, steps=120)
    states = np.vstack([plant.observations, plant.extra_observations])
    wound = np.hstack([np.sin(3 * states), np.cos(3 * states)])
    joints = plant.replace(
        task=plant.task.replace(observation_shape=(2 * size,)),
        observations=wound[: len(plant)],
        extra_observations=wound[len(plant) :],
    )
    assert in_regimens(build_store(plant), AutoConfig())
    assert not in_regimens(build_store(joints), AutoConfig())


def test_the_gap_between_two_habits_and_a_ward_that_never_varies_are_not_supported():
    """Below 0 the doses lie near -0.5 or 0.5. Above it, near 0.5 alone."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4000, 1))
    doses = np.where((x < 0) & (rng.random(x.shape) < 0.5), -0.5, 0.5) + 0.05 * rng.normal(size=x.shape)
    support = DoseSupport.of(Rows(x, np.zeros(4000, int), 1, doses, np.arange(4000)), 0)
    asked = np.array([[-0.5], [0], [0.5], [0.95]])
    assert support.lacks(np.full((4, 1), -0.5), asked).tolist() == [False, True, False, True]
    assert support.lacks(np.full((4, 1), 0.5), asked).tolist() == [True, True, False, True]


def test_a_count_keeps_to_its_logged_values_and_an_amount_to_its_range():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 1))
    logged = np.column_stack([rng.choice([-1, -0.8, 0.5], 500), rng.uniform(-0.5, 0.5, 500)])
    support = DoseSupport.of(Rows(x, np.zeros(500, int), 1, logged, np.arange(500)), 0)
    same = Regressor(linear(np.array([[-1.0], [1.0]])), np.array([[[0, 0], [1.0, 1.0]]]))
    doses = ModelledDoses(same, support.levels, support.few).doses(np.array([[-0.95], [-0.3], [0.1], [0.9]]))
    assert doses == pytest.approx(np.array([[-1, -0.5], [-0.8, -0.3], [0.5, 0.1], [0.5, 0.5]]), abs=0.01)
