"""`--criterion episode`."""

import numpy as np
import pytest
from tasks import episodes, take_turns, turns

import fairdice
from fairdice.transforms.episode_criterion import episode_criterion
from fairdice.welfare.alpha_fair import AlphaFair

SMALL = {"hidden_dim": 32, "num_layers": 2, "total_train_steps": 1000}


@pytest.mark.parametrize("settings", [{}, {"beta": 0.03}, {"learner": "fair-iql", "softness": 0.2}], ids=str)
def test_every_episode_is_even(settings):
    run = fairdice.train(turns(), criterion="episode", **SMALL, **settings)
    assert (take_turns(run.policy) == 3).all() and run.summary["mu"] is None


def test_the_default_keeps_long_episodes_even_although_no_logged_one_stays_so():
    actions = np.random.default_rng(0).choice(2, (100, 60), p=[0.85, 0.15])
    run = fairdice.train(episodes(np.ones((100, 60, 1)), actions, np.eye(2)[actions]), criterion="episode")
    assert actions.sum(axis=1).max() < 20 and run.summary["steps"] == 0
    assert (np.abs(take_turns(fairdice.load_policy(run.path), steps=60) - 30) <= 1).all()


@pytest.mark.parametrize(("steps", "expected"), [(20, 1), (0, 0)])
def test_what_a_reward_foretells_counts_within_the_forecasts_steps(steps, expected):
    """Action 0 pays 1 and then nothing, and action 1 nothing and then 3. Only the return so far tells which."""
    actions = np.random.default_rng(0).integers(2, size=(1200, 2))
    rewards = np.array([[1.0, 0], [0, 3]])[actions[:, 0], :, None] * np.ones(2)
    data = episodes(np.tile(np.eye(2), (1200, 1, 1)), actions, rewards)
    policy = fairdice.train(data, criterion="episode", forecast_steps=steps).policy
    assert policy.start(1).act([[1, 0]]).tolist() == [expected]


def test_a_log_whose_actions_change_nothing_is_cloned_without_a_network():
    run = fairdice.train(turns().replace(rewards=np.ones((2400, 2), np.float32)), criterion="episode")
    assert take_turns(run.policy).mean(axis=0) == pytest.approx([4.2, 1.8], abs=0.3)
    assert "its clone" in run.summary["warnings"][-1]


def test_the_mean_criterion_is_even_only_on_average():
    returns = take_turns(fairdice.train(turns(), **SMALL).policy)
    assert returns.mean(axis=0) == pytest.approx([3, 3], abs=0.4) and (returns[:, 0] == 3).mean() < 0.5


@pytest.mark.parametrize(
    ("criterion", "settings", "expected"), [("mean", {}, 1), ("episode", {}, 0), ("episode", SMALL, 0)]
)
def test_a_lottery_paid_a_step_later_is_fair_only_on_average(criterion, settings, expected):
    """Action 0 leads to a state that pays (1, 1). Action 1 leads to one that pays (4, 0) or (0, 4), by a coin."""
    rng = np.random.default_rng(0)
    actions, rewards = rng.integers(2, size=(1200, 2)), np.zeros((1200, 2, 2))
    outcome = np.where(actions[:, 0], rng.integers(2, 4, 1200), 1)
    rewards[:, 1] = np.array([[0, 0], [1, 1], [4, 0], [0, 4]])[outcome]
    data = episodes(np.eye(4)[np.stack([0 * outcome, outcome], axis=1)], actions, rewards)
    chosen = fairdice.train(data, criterion=criterion, **settings).policy.start(200, seed=0).act(np.eye(4)[[0] * 200])
    assert chosen.mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_an_episodes_gains_add_up_to_its_welfare_less_a_constant(seed):
    rng = np.random.default_rng(seed)
    starts = np.append(0, np.cumsum(rng.integers(1, 9, 60)))
    rewards = rng.exponential(size=(starts[-1], 2)).astype(np.float32)
    returns = np.add.reduceat(rewards, starts[:-1])
    within = episode_criterion(rewards, starts, AlphaFair(1.0, np.array([1.0, 2.0]), np.ones(2)))
    welfare = np.log(returns + returns.mean(axis=0) / 100) @ [1, 2]
    assert np.ptp(np.add.reduceat(within.gain[:, 0], starts[:-1]) - welfare) < 1e-4 < np.ptp(welfare)


def test_the_exact_learner_refuses():
    with pytest.raises(fairdice.InputError, match="has no --criterion"):
        fairdice.train(turns(10), criterion="episode", learner="fairdice-tabular")


def test_a_second_welfare_joins_the_objectives_mean_utilities_across_episodes():
    """Action 0 pays (e^2, 1) and action 1 pays (1, e), so the mean logarithms are (2 p, 1 - p), nearly."""
    actions = np.arange(600)[:, None] % 2
    data = episodes(np.ones((600, 1, 1)), actions, np.exp([[2, 0], [0, 1]])[actions])
    policy = fairdice.train(data, criterion="episode", across_welfare="maxmin", **SMALL).policy
    assert 1 - policy.start(2000, seed=0).act(np.ones((2000, 1))).mean() == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_an_action_with_the_larger_expected_rewards_is_declined_for_its_risk(seed):
    """Lognormal rewards: action 1's have a mean of e^0.825 against e^0.5, but a mean logarithm of -0.3 against 0."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=(1200, 1, 1))
    rewards = rng.lognormal(-0.3 * actions, 1 + 0.5 * actions, (1200, 1, 2))
    policy = fairdice.train(episodes(np.ones((1200, 1, 1)), actions[:, 0], rewards), criterion="episode").policy
    assert policy.start(1).act([[1]]).tolist() == [0]
