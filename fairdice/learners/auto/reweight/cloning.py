"""Weighted behaviour cloning, L(pi) = -E_D[w log pi(a | s)], by drawing each row as often as its weight says."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.scaling import action_scaler
from fairdice.data.store import Store
from fairdice.learners.auto.fronts import describe_tradeoff
from fairdice.learners.auto.reweight.resampling import NO_GAIN, draw, resampled_rows
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.objectives import require_met, require_reached, without_interval
from fairdice.learners.shared.policies import PolicyFit, clone, fair_actor, policy_actor, start_policy
from fairdice.learners.shared.welfares import return_factor, step_welfare
from fairdice.networks.fitting import Fit

_MISSED = 0.02  # of a constraint's size; the rows that are weighed may be only some of the log's
CLONED = f"{NO_GAIN} in held-out episodes, so the policy is its clone."
NO_FRONT = "Under --criterion episode there is no front. Use `fairdice sweep` over --preference."
_FRONT_ALONE = (
    "The front has no policies, since each needs a network of its own. Use `fairdice sweep` over --preference."
)
_FIRST_ORDER = (
    "The learner's own gain is right only to first order. Over episodes this long it can be far too high, and the "
    "policy can be worse than the log. Trust only a score from a simulator, --holdout or --cross_fit."
)
_CONFOUNDED = (
    "The log cannot tell the policy's gain. The decisions that it favours also go with good outcomes at an episode's "
    "other steps, both earlier and later, so something lasting that the models do not find in the state may drive both."
)
_SLOW_EFFECTS = (
    "The estimated gain may rest on effects that build up slowly, which held-out episodes do not test. The true gain "
    "may be much smaller, above all if the logged decisions depended on something that is not in the state."
)


class State(NamedTuple):
    policy: PolicyFit
    rows: jax.Array
    """Each about as often as its weight says."""
    found: dict[str, np.ndarray]
    """The fields of `Weighting` but the weights, and their effective sample share. Checkpoints store the keys."""


def start(store: Store, config: AutoConfig, key: jax.Array, seed: int) -> State:
    rows, found = resampled_rows(store, config, config.weighed_rows // (2 if store.within else 1), seed)
    require_met(store, step_welfare(store, config).slack(found["reached"]), _MISSED)
    return start_cloning(store, config, key, rows, found)


def start_cloning(
    store: Store, config: AutoConfig, key: jax.Array, rows: jax.Array, found: dict[str, np.ndarray]
) -> State:
    policy = start_policy(store, config, key)
    if isinstance(policy, Fit):
        policy.params["params"]["head"]["bias"] = _average_choice(store, rows)
    return State(policy, rows, found)


def _average_choice(store: Store, rows: jax.Array) -> jax.Array:
    """As the bias that the policy starts with. Where states are all alike, only that could learn it, and slowly."""
    space = store.task.actions
    actions = np.asarray(store.actions)[np.asarray(rows)]
    if space.discrete:
        bias = np.log((np.bincount(actions, minlength=space.size) + 1) / len(actions) * space.size)
    else:
        bias = np.arctanh(np.clip(action_scaler(space)(jnp.asarray(actions.mean(axis=0))[None])[0], -0.99, 0.99))
    return jnp.asarray(bias, jnp.float32)


def update(state: State, store: Store, config: AutoConfig, key: jax.Array) -> tuple[State, Metrics]:
    batch = store.rows(draw(state.rows, config.batch_size, key))
    policy, loss = clone(state.policy, batch, jnp.ones(config.batch_size), store, config, key)
    metrics = {
        "policy/loss": loss,
        "mu": state.found["mu"],
        "weights/effective_share": state.found["effective_sample_share"],
    }
    return state._replace(policy=policy), metrics


def finish(state: State, store: Store, config: AutoConfig) -> Result:
    found = state.found
    welfare = step_welfare(store, config)
    if len(found["mu"]) > 1:
        require_reached(store, config, welfare.measured(found["reached"]))
    reached = found["reached"] if found["beta"] else np.asarray(store.statistics.mean)
    slack = without_interval(welfare.slack(reached))
    notes = (NO_FRONT if store.within else _FRONT_ALONE,) if config.front_points else ()
    improves = bool(found["beta"] and found["gain"] > 0 and not found.get("confounded"))
    about: dict[str, object] = {"route": "steps", "improves": improves}
    if not store.within:
        factor = return_factor(store, config)
        about |= {"gain": factor * float(found["gain"]), "standard_error": factor * float(found["error"])}
    about |= {name: bool(found[name]) for name in ("myopic", "contradicted", "confounded") if name in found}
    summary: dict[str, object] = {
        "mu": found["mu"],
        "effective_sample_share": found["effective_sample_share"],
        "beta": found["beta"] or None,
        "auto": about,
    }
    if "moves" in found:
        steps = store.mean_length
        chosen, *others = store.returns().mean(axis=0) + steps * found["moves"]
        source = "cross-validation of DICE's weights, to first order"
        summary["tradeoff"] = describe_tradeoff(
            store, welfare, source, chosen, steps * found["move_error"], np.array(others)
        )
    if not found["beta"]:
        return Result(
            policy_actor(state.policy, store, config),
            summary,
            (CLONED, *notes),
            slack,
        )
    far = found["effective_sample_share"] < config.far_share and store.long_episodes and not store.within
    warnings: tuple[str, ...] = (_SLOW_EFFECTS,) if far or found.get("held_back") else ()
    warnings += (_FIRST_ORDER,) if store.mean_length >= config.min_control_steps and not store.within else ()
    warnings += (_CONFOUNDED,) if found.get("confounded") else ()
    return Result(fair_actor(state.policy, store, config), summary, (*warnings, *notes), slack)
