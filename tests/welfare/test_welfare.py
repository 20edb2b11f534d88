import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outside.my_seams import Exponential
from scipy import optimize

from fairdice.config.welfare import WELFARES
from fairdice.welfare.alpha_fair import AlphaFair
from fairdice.welfare.indices import jain_index, nash_welfare
from fairdice.welfare.mixtures import best_mixture
from fairdice.welfare.piecewise import Piecewise
from fairdice.welfare.welfare import welfare_class

SEEDS = st.integers(0, 2**32 - 1)
EVERY_WELFARE = pytest.mark.parametrize("kind", [*map(welfare_class, WELFARES), Exponential])
ALPHAS = st.sampled_from([0.3, 0.5, 1.0, 2.0, 5.0])


def made(kind, alpha, *rest):
    return kind(1.0 if kind is Piecewise else alpha, *rest)


def test_utilities_by_hand():
    assert AlphaFair(1, np.array([1, 2])).value(np.array([np.e, np.e**2])) == pytest.approx(5)
    assert AlphaFair(2, np.ones(2)).value(np.array([2.0, 4.0])) == pytest.approx(-0.75)
    assert AlphaFair(1, np.ones(1), floor=1.0).value(np.array([-2.0])) == pytest.approx(-3)
    assert Piecewise(1, np.ones(2)).value(np.array([np.e, -1.0])) == pytest.approx(1 - 4)


@EVERY_WELFARE
@given(SEEDS, ALPHAS)
def test_the_gradient_is_the_values_derivative_on_both_sides_of_the_floor(kind, seed, alpha):
    rng = np.random.default_rng(seed)
    welfare, returns = made(kind, alpha, rng.random(3), np.full(3, 0.3), 2.0), rng.normal(1, 1, 3)
    steps = 1e-6 * np.eye(3)
    slopes = (welfare.value(returns + steps) - welfare.value(returns - steps)) / 2e-6
    np.testing.assert_allclose(slopes, welfare.gradient(returns), 1e-4, 1e-5)


@EVERY_WELFARE
@given(ALPHAS, st.floats(0.5, 4))
def test_the_conjugate_is_the_maximum_that_defines_it(kind, alpha, m):
    welfare = made(kind, alpha, np.array([2.0]))
    bounds = (1e-6 if kind.positive_only else -10, 50)
    best = optimize.minimize_scalar(
        lambda k: 2 * m * k - welfare.value(np.array([k])), bounds=bounds, options={"xatol": 1e-10}
    )
    found, slope = jax.value_and_grad(lambda m: welfare.conjugate(jnp.log(m)[None]))(m)
    assert (found, -slope / 2) == pytest.approx((-best.fun, best.x), rel=1e-3, abs=1e-4)
    k, derivative = welfare.best_returns(np.array([m, m + 1e-7]))
    assert k[0] == pytest.approx(best.x, rel=1e-3, abs=1e-4) and np.exp(welfare.log_marginal(k[:1])) == pytest.approx(m)
    assert derivative[0] == pytest.approx(np.diff(k)[0] / 1e-7, rel=1e-3)


@EVERY_WELFARE
def test_at_alpha_zero_it_is_the_weighted_sum_and_can_be_traced(kind):
    welfare, returns = kind(0.0, np.array([1.0, 3.0])), np.array([-2.0, 5.0])
    assert welfare.value(returns) == 13 and welfare.gradient(returns).tolist() == [1, 3]

    def dual(log_m, alpha):
        return kind(alpha, jnp.ones(1)).conjugate(log_m)

    assert np.isfinite(jax.vmap(jax.grad(dual), (None, 0))(jnp.log(jnp.array([4.0])), jnp.array([0.0, 1.0]))).all()


@given(SEEDS)
def test_the_best_mixture_is_cvxpys(seed):
    returns, chances = np.random.default_rng(seed).exponential(size=(8, 3)) + 0.01, cp.Variable(8, nonneg=True)
    best = cp.Problem(cp.Maximize(cp.sum(cp.log(chances @ returns))), [cp.sum(chances) == 1]).solve()
    found = best_mixture(returns, AlphaFair(1, np.ones(3), np.full(3, 1e-3)))
    assert found.sum() == pytest.approx(1) and np.log(found @ returns).sum() == pytest.approx(best, abs=0.01)


def test_welfare_by_hand():
    returns = np.array([[1, np.e], [0, 3], [-1, -1]])
    np.testing.assert_allclose(nash_welfare(returns), [1, -np.inf, -np.inf])
    np.testing.assert_allclose(jain_index(np.array([[2.0, 2], [0, 3], [1, 3], [-1, -1]])), [1, 0.5, 0.8, np.nan])
