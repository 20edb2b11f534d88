"""Control with discrete actions, where candidates are judged in learned models."""

import dataclasses

import numpy as np
import pytest
from tasks import episodes

import fairdice
from fairdice.actors.rules import Greedy
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.learners.auto.compare.control import predictable
from fairdice.learners.auto.compare.discrete import DiscreteProblem
from fairdice.learners.auto.compare.judging import Entrants
from fairdice.learners.auto.compare.simulating import choose_by_rollouts
from fairdice.models.features import Regressor, linear

STEPS = 30
NO_MORE = {"planning_rounds": 0, "imitation_rounds": 0}


def cart(push, count, seed, wind=0.0, pay=lambda x: 7 - (x - [1, -0.2]) ** 2):
    """A cart is pushed left or right, or left alone. It is paid for being near 1, and for being near -0.2."""
    rng = np.random.default_rng(seed)
    places, actions = [rng.uniform(-1, 1, count)], []
    for _ in range(STEPS):
        actions.append((push(places[-1][:, None]).cumsum(axis=1) < rng.random((count, 1))).sum(axis=1).clip(0, 2))
        places.append(0.9 * places[-1] + 0.15 * (actions[-1] - 1) + wind * rng.normal(size=count))
    x = np.transpose(places)[:, :, None]
    return episodes(x[:, :-1], np.transpose(actions), pay(x[:, :-1]), x[:, -1])


def at_random(x):
    return np.full((len(x), 3), 1 / 3)


def nash(push):
    return np.log(cart(push, 2000, 1).returns().mean(axis=0)).sum()


@pytest.mark.parametrize(("wind", "expected"), [(0, True), (0.005, True), (0.15, False)])
def test_a_log_is_one_of_control_unless_chance_moves_it_as_much_as_the_actions_do(wind, expected):
    data = cart(at_random, 50, 0, wind)
    assert predictable(build_store(data), data, AutoConfig()) == expected


def test_the_best_candidate_holds_the_cart_between_the_goals_and_its_interval_holds_its_gain():
    """The log's Nash welfare is concave in the place, and by symmetry greatest at 0.4."""
    run = fairdice.train(cart(at_random, 100, 0), front_points=2, **NO_MORE)
    auto, logged = run.summary["auto"], nash(at_random)
    best = nash(lambda x: np.eye(3)[np.abs(0.9 * x + [-0.15, 0, 0.15] - 0.4).argmin(axis=1)]) - logged
    true = nash(run.policy.probabilities) - logged
    assert auto["route"] == "rollouts" and auto["improves"] and true > 0.9 * best
    assert auto["interval"][0] < true < auto["interval"][1] < auto["interval"][0] + best
    first, second = np.transpose(run.summary["tradeoff"]["front"])
    assert first.argmax() == second.argmin() and np.ptp(first) > 0.5 * STEPS


def test_planning_crosses_a_valley_that_one_step_of_improvement_turns_back_from():
    """The left end pays, but a hill near 0.55 pays more. The optimum is from backward induction on a fine grid."""

    def pay(x):
        return 1 + np.sin(3 * x) + 0.3 * x

    grid = np.linspace(-1.5, 1.5, 3001)
    value = 0 * grid
    for _ in range(STEPS):
        value = pay(grid) + np.interp(0.9 * grid[:, None] + [-0.15, 0, 0.15], grid, value).max(axis=1)
    run = fairdice.train(cart(at_random, 100, 0, pay=pay), planning_rounds=2, imitation_rounds=0)
    logged, true = (cart(push, 2000, 1, pay=pay).returns().mean() for push in (at_random, run.policy.probabilities))
    auto = run.summary["auto"]
    assert auto["winner"] == "planning in a model" and true - logged > 0.97 * (value[np.abs(grid) <= 1].mean() - logged)
    assert auto["interval"][0] < true - logged < auto["interval"][1]
    assert auto["candidates"][1]["gain"] < 0.9 * auto["gain"]


def test_a_logged_mean_that_is_within_noise_of_zero_widens_the_interval():
    """Nash welfare is steep there, so the gain depends on a figure that the log hardly knows."""
    data = cart(at_random, 100, 0)
    returns = data.returns()[:, 0]
    error = returns.std() / 10
    rewards = data.rewards - np.float32([(returns.mean() - 2.5 * error) / STEPS, 0])
    auto = fairdice.train(dataclasses.replace(data, rewards=rewards), **NO_MORE).summary["auto"]
    assert auto["gain"] - auto["interval"][0] > 0.3 and auto["interval"][1] - auto["gain"] > 0.8


@pytest.mark.parametrize("pay", [1, -1])
def test_a_policy_that_outlasts_every_logged_episode_has_a_gain_with_no_upper_end_or_is_not_chosen(pay):
    """A cart on a hill rolls off unless it is pushed back. Each step on it is paid, or costs."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(100):
        place = 0.0
        while abs(place) < 1:
            action = rng.integers(2)
            rows.append((place, action, place := 1.05 * place + 0.2 * (action - 0.5)))
    x, actions, after = np.transpose(rows)
    moves = {"observations": x[:, None], "actions": actions.astype(int), "next_observations": after[:, None]}
    data = fairdice.Dataset.from_arrays(**moves, rewards=pay + 0 * x, terminals=np.abs(after) >= 1)
    run = fairdice.train(data, planning_rounds=1, imitation_rounds=0, judging_rollouts=128)
    auto = run.summary["auto"]
    assert auto["improves"] and (auto["interval"][1] is None) == (pay > 0)
    assert any("no upper end" in warning for warning in run.summary["warnings"]) == (pay > 0)


def test_of_two_policies_that_outlast_the_log_the_one_that_lasts_longer_wins():
    """A step drains a battery by 0.1, 0.012 or nothing. The second pays a little more, but runs it down in 84 steps."""
    rng, rows = np.random.default_rng(0), []
    drain, pay = np.array([0.1, 0.012, 0]), np.array([0.9, 1, 0.9])
    for _ in range(100):
        charge = 1.0
        while charge > 0:
            action = rng.integers(3)
            rows.append(([charge], action, [charge := charge - drain[action] * rng.uniform(0.9, 1.1)]))
    x, actions, after = map(np.array, zip(*rows, strict=True))
    data = fairdice.Dataset.from_arrays(
        observations=x, actions=actions, next_observations=after, rewards=pay[actions], terminals=after[:, 0] <= 0
    )
    assert data.lengths.max() < 84 < 2 * data.lengths.max()
    config = AutoConfig(**NO_MORE, dice_shares=(), hidden_dim=32, gamma=0.99, front_points=0)
    problem = DiscreteProblem(build_store(data), config, 0)

    def always(action):
        effects = Regressor(linear(x), np.eye(3)[action][:, None, None] * np.array([[1.0], [0]]))
        return problem.fitted(Greedy(effects, np.ones((1, 1)), np.ones(1)), problem.logged, problem.mu)

    entrants = Entrants({}, {"pays more": always(1), "lasts": always(2)}, problem.scores, problem.estimate)
    auto = choose_by_rollouts(problem, entrants, problem.clone.actor).summary["auto"]
    assert auto["winner"] == "lasts"
    assert auto["gain"] < auto["candidates"][1]["gain"]


def test_a_model_that_merely_memorises_a_small_log_does_not_make_it_one_of_control():
    """Each of 30 actions has fewer rows than the state has entries, and all that follows is noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, STEPS + 1, 80))
    data = episodes(x[:, :-1], rng.integers(30, size=(40, STEPS)), rng.random((40, STEPS, 1)), x[:, -1])
    assert not predictable(build_store(data), data, AutoConfig())
