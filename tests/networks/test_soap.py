import jax
import jax.numpy as jnp
import numpy as np

from fairdice.networks.fitting import Fit
from fairdice.networks.soap import Soap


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
