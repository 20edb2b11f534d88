import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, special, stats

from fairdice.maths import divergence, losses
from fairdice.maths.chains import discounted_sum
from fairdice.maths.distributions import Categorical, Gaussian, TanhGaussian
from fairdice.maths.intervals import interval, interval_of_means
from fairdice.maths.sums import returns_so_far, sums_to_go

F = {
    "chi": lambda w: (w - 1) ** 2 / 2,
    "kl": lambda w: special.xlogy(w, w) - w + 1,
    "soft_chi": lambda w: special.xlogy(w, w) - w + 1 if w < 1 else (w - 1) ** 2 / 2,
}


def maximise(function, low, high):
    best = optimize.minimize_scalar(
        lambda x: -function(x), bounds=(low, high), method="bounded", options={"xatol": 1e-9}
    )
    return best.x, -best.fun


@given(st.sampled_from(sorted(F)), st.floats(-4, 3))
def test_a_divergence_conjugate_is_the_maximum_that_defines_it(kind, y):
    w, value = maximise(lambda w: w * y - F[kind](w), 0, 30)
    assert divergence.conjugate(jnp.float32(y), kind) == pytest.approx(value, abs=1e-4)
    assert divergence.weight(jnp.float32(y), kind) == pytest.approx(w, abs=1e-3)


@pytest.mark.parametrize("kind", sorted(F))
def test_the_weight_is_the_conjugates_finite_derivative(kind):
    y = jnp.array([-1e6, -2, -0.5, 0, 0.5, 19, 21, 1e6])
    slope = jax.vmap(jax.grad(lambda y: divergence.conjugate(y, kind)))(y)
    np.testing.assert_allclose(slope, divergence.weight(y, kind), rtol=1e-5)


def test_residual_and_dual_by_hand():
    e = losses.residual(
        jnp.array([[1.0, 2], [0, 1]]),
        jnp.array([2.0, 1]),
        jnp.array([3.0, 2]),
        jnp.array([2.0, 9]),
        jnp.array([0.5, 0]),
    )
    np.testing.assert_allclose(e, [2, -1])
    # 0.1 * 3 + 2 * mean(f*(1), f*(-0.5)) with f*(y) = y + y^2 / 2
    assert losses.dual(e, jnp.array([3.0]), 0.1, 2.0, "chi") == pytest.approx(0.3 + 1.5 - 0.375)


def test_a_column_of_weights_is_refused():
    with pytest.raises(AssertionError, match="rank"):
        losses.weighted_nll(jnp.zeros(4), jnp.ones((4, 1)))
    with pytest.raises(AssertionError, match="rank"):
        losses.residual(jnp.ones((4, 2)), jnp.ones(2), jnp.ones((4, 1)), jnp.ones((4, 1)), jnp.ones(4))
    with pytest.raises(ValueError, match="rank_promotion"):
        jnp.ones((4, 1)) * jnp.ones(4)


def test_weights_get_no_gradient_and_a_row_without_weight_gives_none():
    by_log_prob, by_weight = jax.grad(losses.weighted_nll, (0, 1))(jnp.array([-1.0, -3.0]), jnp.array([2.0, 0.0]))
    np.testing.assert_allclose(by_log_prob, [-1, 0])
    np.testing.assert_allclose(by_weight, [0, 0])


def test_the_published_policy_weights_by_hand():
    e = jnp.array([2.0, 0.0, -2.0])
    np.testing.assert_allclose(losses.policy_weights(e, 2.0, "soft_chi", "exact"), [2, 1, np.exp(-1)], rtol=1e-6)
    shifted = np.exp([0.0, -1, -2])
    fixed = losses.policy_weights(e, 2.0, "soft_chi", "fixed-fairdice")
    np.testing.assert_allclose(fixed, shifted / shifted.mean(), rtol=1e-6)
    log_prob = np.array([-1.0, -2, -6])
    broadcast = -np.mean(np.asarray(fixed)[:, None] * log_prob)  # the released code's (B, B) product
    assert losses.weighted_nll(
        jnp.array(log_prob), losses.policy_weights(e, 2.0, "soft_chi", "wrong-broadcast")
    ) == pytest.approx(broadcast)


def test_gradient_penalty_by_hand_and_at_a_zero_gradient():
    slopes = jnp.array([[6.0, 8.0], [3.0, 0.0], [0.0, 0.0]])
    assert losses.gradient_penalty(slopes) == pytest.approx(25 / 3)
    np.testing.assert_allclose(jax.grad(losses.gradient_penalty)(slopes), [[2, 8 / 3], [0, 0], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize(("weights", "share"), [([2, 2], 1), ([1e30, 0, 0, 0], 0.25), ([1, 3], 0.8), ([0, 0], 0)])
def test_effective_share(weights, share):
    assert losses.effective_share(jnp.array(weights, jnp.float32)) == pytest.approx(share)


def test_distributions_agree_with_scipy():
    mean, log_std, action = np.random.default_rng(0).uniform(-0.9, 0.9, (3, 5, 2)).astype(np.float32)
    normal = Gaussian(jnp.array(mean), jnp.array(log_std))
    np.testing.assert_allclose(
        normal.log_prob(action), stats.norm.logpdf(action, mean, np.exp(log_std)).sum(axis=1), rtol=1e-5
    )

    def cdf(x):
        return stats.norm.cdf(np.arctanh(action.astype(float) + x), mean, np.exp(log_std))

    np.testing.assert_allclose(
        TanhGaussian(normal).log_prob(action), np.log((cdf(1e-6) - cdf(-1e-6)) / 2e-6).sum(axis=1), rtol=1e-4
    )
    assert np.isfinite(TanhGaussian(normal).log_prob(jnp.ones((5, 2)))).all()
    np.testing.assert_allclose(
        Categorical(jnp.array(mean)).log_prob(jnp.ones(5, int)), special.log_softmax(mean, axis=1)[:, 1], rtol=1e-5
    )


@pytest.mark.parametrize("count", [200, 5000])
def test_intervals_agree_with_scipy(count):
    samples = np.random.default_rng(0).normal(5, 1, (count, 1))
    expected = np.array(stats.ttest_1samp(samples[:, 0], 0).confidence_interval())
    np.testing.assert_allclose(interval(samples)[0], expected)
    np.testing.assert_allclose(
        interval_of_means(samples, lambda means: means[:, 0]), expected, atol=0.1 * np.ptp(expected)
    )
    assert np.isnan(interval(samples[:1])).all()


@given(st.integers(0, 2**32 - 1), st.lists(st.integers(1, 6), min_size=1, max_size=6))
def test_running_sums_stay_within_their_episodes(seed, lengths):
    starts = np.append(0, np.cumsum(lengths))
    rewards = np.random.default_rng(seed).normal(size=(starts[-1], 2))
    own = [(part, step) for part in np.split(rewards, starts[1:-1]) for step in range(len(part))]
    ((_, so_far, time),) = returns_so_far(rewards, starts)
    np.testing.assert_allclose(sums_to_go(rewards, starts, 0.5), [0.5 ** np.arange(len(p) - t) @ p[t:] for p, t in own])
    np.testing.assert_allclose(so_far, [p[:t].sum(axis=0) for p, t in own], atol=1e-12)
    assert time.tolist() == [t for _, t in own]


def test_losses_by_hand():
    # Past the logged bound 1 there is no error. The other row is 0.4 off, and hypot(0.4, 0.3) is 0.5.
    output, action = jnp.array([[1.7], [0.4]]), jnp.array([[1.0], [0.0]])
    assert losses.saturated_distance(output, action, 0.3, jnp.array([1.0, 3.0])) == pytest.approx(0.3)
    assert losses.weighted_squares(jnp.array([[1.0, 2.0], [3.0, 0.0]]), jnp.array([2.0, 0.0])) == 5
    assert losses.conservative_gap(jnp.ones((1, 2)), jnp.zeros(1), 3.0) == pytest.approx(1 + 3 * np.log(2))
    with pytest.raises(AssertionError):
        losses.weighted_squares(jnp.ones((2, 2)), jnp.ones((2, 1)))


@pytest.mark.parametrize(("knee", "surprises", "slopes"), [(3, [0.5, 10.5], [1, -3]), (1e9, [0.5, 12.5], [1, -5])])
def test_the_dynamics_loss_is_linear_beyond_its_knee(knee, surprises, slopes):
    errors, deviations = jnp.array([[2.0, -10.0]]), jnp.full((1, 2), 2.0)
    loss, gradient = jax.value_and_grad(losses.scaled_gaussian_nll)(errors, deviations, jnp.ones((1, 2), bool), knee)
    assert loss == pytest.approx(2 * (np.mean(surprises) + np.log(2)))
    np.testing.assert_allclose(gradient[0], np.divide(slopes, 2))


@pytest.mark.parametrize("size", [20, 400, 1200])
@pytest.mark.parametrize("mixes", [True, False])
def test_discounted_sums_are_exact_whether_or_not_the_chain_mixes(size, mixes):
    rng = np.random.default_rng(0)
    following = rng.integers(size, size=(size, 4)) if mixes else np.roll(np.arange(size), -1)[:, None]
    rows = np.arange(size).repeat(following.shape[1])
    step = sparse.csr_array((np.full(len(rows), 0.99 / following.shape[1]), (rows, following.ravel())), (size, size))
    value = rng.normal(size=(size, 2))
    paid = value - step @ value
    np.testing.assert_allclose(discounted_sum(step, paid), value, atol=1e-6)
    np.testing.assert_allclose(discounted_sum(step, paid[:, 0]), value[:, 0], atol=1e-6)
    assert not discounted_sum(step, np.zeros(size)).any()


def test_a_slow_chain_through_many_classes_is_summed_exactly_though_one_state_joins_them_all():
    """Rings of 30 states leak into the next. Term by term, this discount would need a million steps."""
    size, rng = 3000, np.random.default_rng(0)
    states = np.arange(size)
    step = np.zeros((size, size))
    step[states, states // 30 * 30 + (states + 1) % 30] = 0.999
    step[states, np.minimum(states + 30, size - 1)] += 0.001
    step[-1] = 1 / size
    order = rng.permutation(size)
    step = sparse.csr_array(0.99999 * step[order][:, order])
    value = 100 + rng.normal(size=(size, 2))
    for own in (step, step.T):
        np.testing.assert_allclose(discounted_sum(own, value - own @ value), value, atol=1e-6)


def test_a_slow_walk_within_one_large_class_is_summed_to_its_end():
    size, gamma = 1200, 0.99999
    step = sparse.csr_array(gamma / 2 * (np.roll(np.eye(size), 1, axis=1) + np.roll(np.eye(size), -1, axis=1)))
    paid = 1 + np.random.default_rng(0).normal(size=size)
    found = discounted_sum(step, paid)
    np.testing.assert_allclose(found, np.linalg.solve(np.eye(size) - step.toarray(), paid), rtol=1e-8)
