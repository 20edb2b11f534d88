import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exact import gini
from hypothesis import given
from hypothesis import strategies as st
from outside.my_seams import Exponential
from scipy import optimize

from fairdice.welfare.alpha_fair import AlphaFair
from fairdice.welfare.constrained import Constrained
from fairdice.welfare.gini import Gini, MaxMin
from fairdice.welfare.indices import jain_index, nash_welfare
from fairdice.welfare.mixtures import best_mixture
from fairdice.welfare.own import Own
from fairdice.welfare.piecewise import Piecewise
from fairdice.welfare.power_mean import PowerMean

SEEDS = st.integers(0, 2**32 - 1)
EVERY_WELFARE = pytest.mark.parametrize("kind", [AlphaFair, Piecewise, Exponential])
ALPHAS = st.sampled_from([0.3, 0.5, 1.0, 2.0, 5.0])


def made(kind, alpha, *rest):
    return kind(1.0 if kind is Piecewise else alpha, *rest)


def test_utilities_by_hand():
    assert AlphaFair(1, np.array([1, 2])).value(np.array([np.e, np.e**2])) == pytest.approx(5)
    assert AlphaFair(2, np.ones(2)).value(np.array([2.0, 4.0])) == pytest.approx(-0.75)
    assert AlphaFair(1, np.ones(1), sizes=100.0).value(np.array([-2.0])) == pytest.approx(-3)
    assert Piecewise(1, np.ones(2)).value(np.array([np.e, -1.0])) == pytest.approx(1 - 4)


@EVERY_WELFARE
@given(SEEDS, ALPHAS)
def test_the_gradient_is_the_values_derivative_on_both_sides_of_the_tangent(kind, seed, alpha):
    rng = np.random.default_rng(seed)
    welfare, returns = made(kind, alpha, rng.random(3), np.full(3, 30.0), 2.0), rng.normal(1, 1, 3)
    steps = 1e-6 * np.eye(3)
    slopes = (welfare.value(returns + steps) - welfare.value(returns - steps)) / 2e-6
    np.testing.assert_allclose(slopes, welfare.gradient(returns), 1e-4, 1e-5)


@EVERY_WELFARE
@given(ALPHAS, st.floats(0.5, 4))
def test_the_conjugate_is_the_maximum_that_defines_it(kind, alpha, m):
    welfare = made(kind, alpha, np.array([2.0]))
    bounds = (1e-6 if welfare.positive_only else -10, 50)
    best = optimize.minimize_scalar(
        lambda k: 2 * m * k - welfare.value(np.array([k])), bounds=bounds, options={"xatol": 1e-10}
    )
    found, slope = jax.value_and_grad(lambda m: welfare.dual(jnp.log(m)[None]).conjugate)(m)
    assert (found, -slope / 2) == pytest.approx((-best.fun, best.x), rel=1e-3, abs=1e-4)
    k, derivative = welfare.best_returns(np.array([m, m + 1e-7]))
    assert k[0] == pytest.approx(best.x, rel=1e-3, abs=1e-4) and np.exp(welfare.log_marginal(k[:1])) == pytest.approx(m)
    assert derivative[0] == pytest.approx(np.diff(k)[0] / 1e-7, rel=1e-3)


@EVERY_WELFARE
def test_at_alpha_zero_it_is_the_weighted_sum_and_can_be_traced(kind):
    welfare, returns = kind(0.0, np.array([1.0, 3.0])), np.array([-2.0, 5.0])
    assert welfare.value(returns) == 13 and welfare.gradient(returns).tolist() == [1, 3]

    def dual(log_m, alpha):
        return kind(alpha, jnp.ones(1)).dual(log_m).conjugate

    assert np.isfinite(jax.vmap(jax.grad(dual), (None, 0))(jnp.log(jnp.array([4.0])), jnp.array([0.0, 1.0]))).all()


@given(SEEDS)
def test_the_best_mixture_is_cvxpys(seed):
    returns, chances = np.random.default_rng(seed).exponential(size=(8, 3)) + 0.01, cp.Variable(8, nonneg=True)
    best = cp.Problem(cp.Maximize(cp.sum(cp.log(chances @ returns))), [cp.sum(chances) == 1]).solve()
    found = best_mixture(returns, AlphaFair(1, np.ones(3), np.full(3, 0.1))).chances
    assert found.sum() == pytest.approx(1) and np.log(found @ returns).sum() == pytest.approx(best, abs=0.01)


def test_welfare_by_hand():
    returns = np.array([[1, np.e], [0, 3], [-1, -1]])
    np.testing.assert_allclose(nash_welfare(returns), [1, -np.inf, -np.inf])
    np.testing.assert_allclose(jain_index(np.array([[2.0, 2], [0, 3], [1, 3], [-1, -1]])), [1, 0.5, 0.8, np.nan])


def test_ranked_welfares_by_hand():
    returns = np.array([4.0, 1, 2])
    assert MaxMin(1, np.ones(3)).value(returns) == 1 and MaxMin(1, np.array([8, 1, 1])).value(returns) == 0.5
    assert Gini(1, np.ones(3)).value(returns) == 3 and Gini(1, np.ones(3), weights=(4, 2, 1)).value(returns) == 12
    assert PowerMean(2, np.ones(3)).value(returns) == pytest.approx(3 * np.log(3 / (1 / 4 + 1 + 1 / 2)))


def square_roots(returns):
    return jnp.sqrt(returns).sum() + jnp.log(returns.sum())


@pytest.mark.parametrize(
    "welfare",
    [
        MaxMin(1, np.array([1.0, 2, 1]), np.ones(3), smoothing=0.05),
        Gini(1, np.ones(3), np.ones(3), smoothing=0.05, weights=(4, 2, 1)),
        PowerMean(5, np.array([1.0, 2, 1])),
        Own(1, np.ones(3), np.ones(3), function=square_roots),
        Constrained(
            1, np.ones(3), np.ones(3), smoothing=0.05, family=AlphaFair(1, None), logged=np.ones(3), at_log=(0,)
        ),
    ],
    ids=lambda welfare: type(welfare).__name__,
)
@given(seed=SEEDS)
def test_the_conjugate_falls_by_k_as_mu_rises_and_newton_is_told_the_true_slopes(welfare, seed):
    theta = welfare.point(np.random.default_rng(seed).uniform(0.1, 0.3, 3))
    k, k_slope, mu_slope = welfare.linearised(theta)
    up, down = ([welfare.dual(theta + sign * step) for step in 1e-5 * np.eye(3)] for sign in (1, -1))
    mu_change, change = (np.array([a[i] - b[i] for a, b in zip(up, down, strict=True)]) / 2e-5 for i in (0, 1))
    np.testing.assert_allclose(mu_change.T, mu_slope, 1e-3, 1e-6)
    np.testing.assert_allclose(change, -mu_change @ k, 1e-3, 1e-6)
    np.testing.assert_allclose((welfare.linearised(theta + 1e-7).k - k) / 1e-7, k_slope, 1e-3)


@given(SEEDS, st.sampled_from([(1, 0, 0), (4, 2, 1), (1, 1, 0)]))
def test_the_best_ranked_mixture_under_a_constraint_is_cvxpys(seed, weights):
    rng, chances = np.random.default_rng(seed), cp.Variable(8, nonneg=True)
    returns = np.column_stack([rng.exponential(size=(8, 3)), np.linspace(-3, 1, 8)])
    mean = chances @ returns
    best = cp.Problem(cp.Maximize(gini(mean[:3], weights)), [cp.sum(chances) == 1, mean[3] >= 0]).solve()
    family = Gini(1, None, weights=weights)
    welfare = Constrained(1, np.ones(4), np.ones(4), family=family, logged=returns.mean(axis=0), at_log=(False,))
    found = best_mixture(returns, welfare).chances @ returns
    assert found[3] > -1e-6 and welfare.value(found) == pytest.approx(best, rel=2e-3)
