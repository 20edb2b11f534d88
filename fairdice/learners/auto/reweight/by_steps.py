"""The steps route: weigh rows by FairDICE on learned expectations, at a beta chosen on held-out episodes, and clone.

    maximise U(k + E_D[(w - 1) E[delta | s, a]]) - beta E_D[f(w)]   subject to   E_D[(w - 1) E[flow | s, a]] = 0
    L(pi) = -E_D[w log pi(a | s)]

`weighting.py` does the first, and docs/auto.md explains it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.network import NetworkActor, fair_actor, policy_network
from fairdice.config.learners import AutoConfig
from fairdice.data.scaling import action_scaler
from fairdice.data.store import Store
from fairdice.learners.auto.reweight.rows import NO_GAIN, draw, weighted_rows
from fairdice.learners.auto.reweight.weighting import FAR
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.objectives import require_reached
from fairdice.maths import losses
from fairdice.networks.fitting import Fit, initialise

_WEIGHED_ROWS = 500_000
_SLOW_EFFECTS = (
    "The estimated gain may rest on effects that build up slowly, which held-out episodes do not test. The true gain "
    "may be much smaller, above all if the logged decisions depended on something that is not in the state."
)


class Steps(NamedTuple):
    policy: Fit
    rows: jax.Array
    """Each about as often as its weight says."""
    found: dict[str, Any]


def start(store: Store, config: AutoConfig, key: jax.Array, seed: int) -> Steps:
    rows, found = weighted_rows(store, config, _WEIGHED_ROWS // (2 if store.within else 1), seed)
    space = store.task.actions
    actions = np.asarray(store.actions)[np.asarray(rows)]
    policy = initialise(policy_network(config, space), store.observation_shape, key)
    # It starts at the average choice. Where states are all alike, only this bias could learn it, and slowly.
    if space.discrete:
        bias = np.log((np.bincount(actions, minlength=space.size) + 1) / len(actions) * space.size)
    else:
        bias = np.arctanh(np.clip(action_scaler(space)(jnp.asarray(actions.mean(axis=0))[None])[0], -0.99, 0.99))
    policy.params["params"]["head"]["bias"] = jnp.asarray(bias, jnp.float32)
    return Steps(policy, rows, found)


def update(state: Steps, store: Store, config: AutoConfig, key: jax.Array) -> tuple[Steps, Metrics]:
    batch = store.rows(draw(state.rows, config.batch_size, key))

    def policy_loss(params: Any) -> jax.Array:
        distribution: Any = policy_network(config, store.task.actions).apply(params, batch.observation)
        return losses.weighted_nll(distribution.log_prob(batch.action), jnp.ones(config.batch_size))

    loss, gradient = jax.value_and_grad(policy_loss)(state.policy.params)
    metrics = {
        "policy/loss": loss,
        "mu": state.found["mu"],
        "weights/effective_share": state.found["effective_sample_share"],
    }
    return state._replace(policy=state.policy.step(gradient, config.policy_lr, config.total_train_steps)), metrics


def finish(state: Steps, store: Store, config: AutoConfig) -> Result:
    found = state.found
    if len(found["mu"]) > 1:
        require_reached(store, config, found["reached"])
    about = {"route": "steps", "improves": bool(found["beta"])}
    about |= {} if store.within else {"gain": found["gain"], "standard_error": found["error"]}
    summary = {name: found[name] for name in ("mu", "effective_sample_share")}
    summary |= {"beta": found["beta"] or None, "auto": about}
    if not found["beta"]:
        clone = NetworkActor.of(policy_network(config, store.task.actions), state.policy.params)
        return Result(clone, summary, (f"{NO_GAIN} in held-out episodes, so the policy is its clone.",))
    far = found["effective_sample_share"] < FAR and store.long_episodes and not store.within
    doubts = (_SLOW_EFFECTS,) if far or found.get("held_back") else ()
    return Result(fair_actor(config, store.task.actions, state.policy.params), summary, doubts)
