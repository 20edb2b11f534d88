"""The pieces of `--beta auto`, each against an independent calculation."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tasks import stock

from fairdice.config.learners import AutoConfig
from fairdice.data.store import build_store
from fairdice.learners.auto.reweight.slow import slow_entries, strays
from fairdice.learners.auto.reweight.table import read_table
from fairdice.learners.auto.reweight.validation import Changes, trusted
from fairdice.learners.auto.reweight.values import LinearValue, surprises
from fairdice.maths import losses
from fairdice.maths.social import Welfare, best_lottery
from fairdice.maths.sums import returns_so_far, sums_to_go
from fairdice.models.directions import components, main_directions
from fairdice.models.dynamics import horizons
from fairdice.networks.fitting import Fit
from fairdice.networks.soap import Soap

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.sampled_from([(0, "log"), (0.5, "log"), (1, "log"), (3, "log"), (1, "piecewise")]))
def test_the_slope_is_the_welfares_derivative_on_both_sides_of_the_floor(seed, kind):
    rng = np.random.default_rng(seed)
    welfare, returns = Welfare(*kind, rng.random(3), np.full(3, 0.3), 2.0), rng.normal(1, 2, 3)
    steps = 1e-6 * np.eye(3)
    np.testing.assert_allclose(
        (welfare(returns + steps) - welfare(returns - steps)) / 2e-6, welfare.slope(returns), 1e-4, 1e-6
    )


@given(SEEDS)
def test_the_best_lottery_is_cvxpys(seed):
    returns, chances = np.random.default_rng(seed).exponential(size=(8, 3)) + 0.01, cp.Variable(8, nonneg=True)
    best = cp.Problem(cp.Maximize(cp.sum(cp.log(chances @ returns))), [cp.sum(chances) == 1]).solve()
    found = best_lottery(returns, Welfare(1, "log", np.ones(3), np.full(3, 1e-3)))
    assert found.sum() == pytest.approx(1) and np.log(found @ returns).sum() == pytest.approx(best, abs=0.01)


@given(SEEDS, st.lists(st.integers(1, 6), min_size=1, max_size=6))
def test_running_sums_stay_within_their_episodes(seed, lengths):
    starts = np.append(0, np.cumsum(lengths))
    rewards = np.random.default_rng(seed).normal(size=(starts[-1], 2))
    own = [(part, step) for part in np.split(rewards, starts[1:-1]) for step in range(len(part))]
    ((_, so_far, time),) = returns_so_far(rewards, starts)
    np.testing.assert_allclose(sums_to_go(rewards, starts, 0.5), [0.5 ** np.arange(len(p) - t) @ p[t:] for p, t in own])
    np.testing.assert_allclose(so_far, [p[:t].sum(axis=0) for p, t in own], atol=1e-12)
    assert time.tolist() == [t for _, t in own]


@given(SEEDS, st.integers(0, 3))
def test_components_are_as_few_as_the_rank_and_give_the_rewards_back(seed, rank):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(50, rank)) @ rng.normal(size=(rank, 6)) + rng.normal(size=6)
    parts, back = components(rewards)
    assert parts.shape == (50, rank + 1)
    np.testing.assert_allclose(parts @ back, rewards, atol=1e-6)


def test_a_wide_matrixs_main_directions_are_found_from_a_sketch():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(300, 3))
    x = hidden @ rng.normal(size=(3, 2000)) + 0.1 * rng.normal(size=(300, 2000))
    shift, basis = main_directions(x, 3)
    assert np.linalg.lstsq((x - shift) @ basis, hidden - hidden.mean(axis=0))[1].max() / 300 < 1e-3


def test_an_ended_episode_would_have_been_followed_as_long_as_a_later_cut_one():
    lengths, terminated = np.array([2, 5, 7, 9]), np.array([False, True, False, True])
    drawn = np.array([horizons(lengths, terminated, np.random.default_rng(seed)) for seed in range(30)])
    assert [set(column) for column in drawn.T.tolist()] == [{2}, {7, 9}, {7}, {9}]


def test_soap_solves_a_badly_conditioned_regression_that_adam_does_not():
    rng = np.random.default_rng(0)
    x = jnp.asarray(rng.normal(size=(200, 6)) * np.geomspace(1, 1e-2, 6) @ np.linalg.qr(rng.normal(size=(6, 6)))[0])
    truth = rng.normal(size=(6, 2))
    gradient = jax.grad(lambda params: jnp.mean((x @ (params["kernel"] - truth)) ** 2))
    errors = []
    for kind in (Soap, Fit):
        first = kind.start({"kernel": jnp.zeros((6, 2))})
        last = jax.lax.fori_loop(0, 400, lambda _, fit: fit.step(gradient(fit.params), 0.05, 400), first)
        errors.append(np.abs(last.params["kernel"] - truth).max())
    assert errors[0] < errors[1] / 10


def test_losses_by_hand():
    # Past the logged bound 1 there is no error. The other row is 0.4 off, and hypot(0.4, 0.3) is 0.5.
    assert losses.saturated_distance(jnp.array([[1.7], [0.4]]), jnp.array([[1.0], [0.0]]), 0.3) == pytest.approx(0.1)
    assert losses.weighted_squares(jnp.array([[1.0, 2.0], [3.0, 0.0]]), jnp.array([2.0, 0.0])) == 5
    assert losses.conservative_gap(jnp.ones((1, 2)), jnp.zeros(1), 3.0) == pytest.approx(1 + 3 * np.log(2))
    with pytest.raises(AssertionError):
        losses.weighted_squares(jnp.ones((2, 2)), jnp.ones((2, 1)))


def test_a_late_peak_on_a_few_heavy_rows_is_not_trusted():
    gains, errors = np.array([0.05, 0.1, 0.12, 0.13, 0.58]), np.array([0.005, 0.015, 0.03, 0.06, 0.2])
    shares = np.array([0.9, 0.6, 0.3, 0.1, 0.01])
    assert trusted(gains, errors, shares)[0].tolist() == [0.05, 0.1, 0.12]
    assert len(trusted(gains, gains / 10, shares)[0]) == 5


def advantage(data, doubt):
    table = read_table(build_store(data), 10**6)
    delta = LinearValue(table, 0.997).surprises(table.reward, slow_entries(table) & doubt)[:, 0]
    return delta[table.action == 1].mean() - delta[table.action == 0].mean()


def test_a_slow_entrys_worth_is_dropped_if_it_is_noise_and_kept_if_it_is_real():
    plain, doubting = (np.array([advantage(stock(seed), doubt) for seed in range(6)]) for doubt in (False, True))
    assert np.abs(doubting - 1).max() < 0.06 and np.abs(plain - 1).max() > 0.3
    # The 0.1 of stock pays 2 a unit at each step, until it has decayed and been discounted away.
    real = np.mean([advantage(stock(seed, worth=2), True) for seed in range(6)])  # one log errs by a tenth
    assert real == pytest.approx(1 + 0.2 * 0.997 / (1 - 0.997 * 0.995), rel=0.1)


def test_a_reward_that_the_linear_value_explains_exactly_has_no_say_in_the_neural_value():
    """The TD errors of a constant reward are rounding, which differs between CPUs."""
    table = read_table(build_store(stock(0)), 10**6)
    for constant in (1.0, 1e4 / 3):
        rewards = np.hstack([table.reward, np.full(table.reward.shape, constant)])
        found = surprises(table, rewards, AutoConfig(gamma=0.997), slow_entries(table), 0)[:, 0]
        np.testing.assert_allclose(found, LinearValue(table, 0.997).surprises(rewards, slow_entries(table))[:, 0])


def test_a_policy_strays_if_it_would_carry_a_slow_entry_beyond_the_log():
    """Taking the action at a rate p moves the stock's discounted mean by 12.5 (p - 0.1). The log's spread is 0.3."""
    table, rates = read_table(build_store(stock(0)), 10**6), np.array([0.1, 0.12, 0.2, 0.02])
    odds = np.where(table.action[:, None], rates / 0.1, (1 - rates) / 0.9)
    assert strays(table, slow_entries(table), odds, 0.997).tolist() == [False, False, True, True]


def test_two_betas_are_compared_on_the_same_episodes():
    luck = np.random.default_rng(0).normal(size=(100, 1))
    changes = Changes(np.stack([luck, luck + 0.01]), np.ones(1), Welfare(0, "log", np.ones(1), np.ones(1)))
    assert changes.gains()[1] == pytest.approx([0.1, 0.1], rel=0.1)
    np.testing.assert_allclose(changes.gains(luck), [[0, 0.01], [0, 0]], atol=1e-12)
