import chex
import jax
import jax.numpy as jnp
import numpy as np

from fairdice.networks.fitting import Fit
from fairdice.networks.modules import Smooth
from fairdice.networks.soap import Soap


def test_soap_solves_a_badly_conditioned_regression_that_adam_does_not():
    rng = np.random.default_rng(0)
    x = jnp.asarray(rng.normal(size=(200, 6)) * np.geomspace(1, 1e-2, 6) @ np.linalg.qr(rng.normal(size=(6, 6)))[0])
    truth = rng.normal(size=(6, 2))
    gradient = jax.grad(lambda params: jnp.mean((x @ (params["kernel"] - truth)) ** 2))
    errors = []
    for kind, more in ((Soap, [40]), (Fit, [])):
        first = kind.start({"kernel": jnp.zeros((6, 2))})
        last = jax.lax.fori_loop(
            0, 400, lambda _, fit, more=more: fit.step(gradient(fit.params), 0.05, 400, *more), first
        )
        errors.append(np.abs(last.params["kernel"] - truth).max())
    assert errors[0] < errors[1] / 10


def test_soap_agrees_with_the_papers_algorithm_which_keeps_the_momentum_unrotated():
    gradients = np.random.default_rng(0).normal(size=(9, 3, 3))
    value, mean, square, rows, columns = np.zeros((5, 3, 3))
    for count, g in enumerate(gradients, 1):
        rows, columns = 0.95 * rows + g @ g.T, 0.95 * columns + g.T @ g
        if count % 5 == 1:
            left, right = np.linalg.eigh(rows)[1], np.linalg.eigh(columns)[1]
        mean, square = 0.95 * mean + 0.05 * g, 0.99 * square + 0.01 * (left.T @ g @ right) ** 2
        direction = left.T @ mean @ right / (1 - 0.95**count) / np.sqrt(square / (1 - 0.99**count))
        # The first gradient is diagonal in its own bases, so only rounding sets that step's other entries.
        rate = 0.1 * (1 + np.cos(np.pi * count / 10)) / 2 * (count > 1)
        value = value - rate * (left @ direction.clip(-3, 3) @ right.T + 0.01 * value)
    fit = Soap.start({"kernel": jnp.zeros((3, 3))})
    step = jax.jit(lambda fit, g: fit.step({"kernel": g}, 0.1 * (fit.steps > 0), 9, 5))
    for g in gradients:
        fit = step(fit, g)
    np.testing.assert_allclose(fit.params["kernel"], value, atol=1e-4)


def test_a_smooth_networks_own_gradient_is_the_usual_one():
    network, rng = Smooth(4, 1, 2), np.random.default_rng(0)
    x = rng.normal(size=(5, 3))
    shapes = jax.eval_shape(network.init, jax.random.key(0), x)
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), shapes)

    def plain(params, x):
        first, last = params["params"].values()
        return jax.nn.silu(x @ first["kernel"] + first["bias"][None]) @ last["kernel"] + last["bias"][None]

    ours, usual = (
        jax.jit(jax.grad(lambda *both, f=f: jnp.sum(f(*both) ** 2), (0, 1)))(params, x) for f in (network.apply, plain)
    )
    chex.assert_trees_all_close(ours, usual, rtol=1e-5, atol=1e-6)
