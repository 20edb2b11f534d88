"""The route's part in the training loop.

It needs no updates, since its model of the behaviour policy is a clone already. Any that are asked for train a policy
network to stand in for that.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.dataset import Dataset
from fairdice.data.store import Store
from fairdice.data.timeline import jumps
from fairdice.diagnostics.stand_ins import stand_ins
from fairdice.diagnostics.stops import unmarked_ends
from fairdice.learners.auto.compare.control import predictable
from fairdice.learners.auto.compare.problem import TABLE_SPANS
from fairdice.learners.auto.compare.r_learner import MOST_OUTPUTS
from fairdice.learners.auto.compare.separation import in_regimens, one_dose
from fairdice.learners.auto.compare.sites import few_sites, within_sites
from fairdice.learners.auto.reweight import cloning
from fairdice.learners.auto.reweight.slow_states import slow_entries
from fairdice.learners.auto.reweight.transitions import read_transitions
from fairdice.learners.protocol import Metrics, Result
from fairdice.learners.shared.policies import policy_actor
from fairdice.learners.shared.welfares import step_welfare
from fairdice.maths.arrays import distinct_rows, recur
from fairdice.ope.log import MOST_ROWS

_MOST_CELLS = 10**8
_INDUCTION_SPANS = 100
_WITHIN_SITES = (
    "The log's clusters ({}) are too few to hold out, so training compared people within each. Its own gain is for "
    "these clusters, and may not hold in others."
)


class State(NamedTuple):
    clone: cloning.State | None
    seed: jax.Array


def applies(store: Store, config: AutoConfig) -> bool:
    """Whether the log can score a policy. It depends on no traced setting.

    No other route does without updates. So a run that has none, such as a fold of one on this route, keeps to it.
    """
    flat = len(store.observation_shape) == 1 and store.frame_stack == 1
    space = store.task.actions
    if not (config.compare_candidates and flat) or store.within or store.observations.size > _MOST_CELLS:
        return False
    clustered = not space.discrete and in_regimens(store, config)
    if not (space.discrete or space.size == 1 or clustered):
        return False
    store = _as_compared(store)
    data = store.to_dataset()
    if len(jumps(data)) or (people := data.units.max() + 1) < config.choice_folds:
        return False
    if config.total_train_steps == 0:
        return space.discrete or clustered or one_dose(store, config)
    stretches = np.ceil(data.lengths / config.min_control_steps).sum()  # a long episode shows as much as several
    if stretches < config.choice_folds * config.min_episodes or people < 2 * config.choice_folds:
        return False
    one_step = bool(data.terminals.all())
    choices = space.size if space.discrete else regimen_count(store, config)
    share = min(1, MOST_ROWS / len(data))  # that the candidates learn from
    enough = share * data.episodes >= 2 * config.choice_folds and len(data) > data.episodes
    affordable = enough and share * data.observations.size * choices <= config.max_compared_size
    if not space.discrete:
        return (clustered and (one_step or affordable)) or one_dose(store, config)
    if one_step or recur(distinct_rows(data.observations), data.episode_of) or predictable(store, data, config):
        return True
    return affordable and not (store.long_episodes and _suits_reweighting(store, data, config))


def _suits_reweighting(store: Store, data: Dataset, config: AutoConfig) -> bool:
    """A log of long episodes does if its outputs are too many for the stack, or it goes on with a slow entry.

    Any policy takes such an entry far from the log's values, where no chain can follow it. One that only stands in for
    a trait, as a running mean of the outcomes does, would mislead reweighting.
    """
    if data.task.actions.size * data.rewards.shape[1] > MOST_OUTPUTS:
        return True
    if data.terminated.mean() > 0.5:
        return False
    slow = slow_entries(read_transitions(store, config.weighed_rows, config.state_components), config)
    return bool(slow.any()) and not stand_ins(data)


def _as_compared(store: Store) -> Store:
    """The scores take a stop that is no mere chance as part of what follows an action, so the candidates must too."""
    store = within_sites(store)
    if store.task.censored or not (ends := unmarked_ends(data := store.to_dataset())).any():
        return store
    data = data.replace(terminated=data.terminated | ends)
    return store.replace(terminated=data.terminated, complete_rows=np.flatnonzero(data.complete).astype(np.int32))  # type: ignore[attr-defined]


def horizon(store: Store, config: AutoConfig) -> float:
    """1 / (1 - gamma), unless that is given.

    The goal is on whole returns, so a discount favours an early gain over a larger late one. Episodes that all end
    need none. A table in which only some do also values what follows a cut-off, so it keeps a little. Rollouts judge by
    whole returns anyway.
    """
    store = _as_compared(store)
    data = store.to_dataset()
    longest = int(data.lengths.max())
    if data.terminated.any() and recur(distinct_rows(data.observations), data.episode_of):
        return (_INDUCTION_SPANS if data.terminated.all() else TABLE_SPANS) * longest
    if data.terminated.all() and not predictable(store, data, config):
        return _INDUCTION_SPANS * longest
    return store.mean_length


def regimen_count(store: Store, config: AutoConfig) -> int:
    """Unless it is given, it grows with the rows as fast as a kernel's best bandwidth shrinks."""
    usual = round(store.size**0.2) + 2 * (store.task.actions.size - 1)
    return usual if config.regimens is None else config.regimens


def start(store: Store, config: AutoConfig, key: jax.Array, seed: int) -> State:
    if not config.total_train_steps:
        return State(None, jax.device_put(seed))
    mu = step_welfare(store, config).stakes(store.scaled_rewards().mean(axis=0, dtype=np.float64))
    found = {"mu": np.asarray(mu, np.float32), "effective_sample_share": np.ones((), np.float32)}
    return State(cloning.start_cloning(store, config, key, jnp.arange(store.size), found), jnp.asarray(seed))


def update(state: State, store: Store, config: AutoConfig, key: jax.Array) -> tuple[State, Metrics]:
    assert state.clone is not None
    clone, metrics = cloning.update(state.clone, store, config, key)
    return state._replace(clone=clone), metrics


def finish(state: State, store: Store, config: AutoConfig) -> Result:
    from fairdice.learners.auto.compare.contest import compare  # the other routes need not load it

    clone = policy_actor(state.clone.policy, store, config) if state.clone else None
    result = compare(_as_compared(store), config, clone, int(state.seed))
    if count := few_sites(store):
        return dataclasses.replace(result, warnings=(*result.warnings, _WITHIN_SITES.format(count)))
    return result
