"""What both routes share: the log's rows, each about as often as its weight says."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.config.learners import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.reweight.foresight import planned_gains, state_matters
from fairdice.learners.auto.reweight.table import read_table
from fairdice.learners.auto.reweight.weighting import weigh_rows
from fairdice.learners.shared.objectives import welfare_of
from fairdice.maths.social import Welfare

_DRAWN_ROWS = 2**20
_LEAST_WEIGHT = 0.002
NO_GAIN = "The log cannot show an improvement on its own practice"


def step_welfare(config: AutoConfig, rewards: np.ndarray) -> Welfare:
    """Of mean rewards per step. One objective needs no fairness, whatever its sign."""
    welfare = welfare_of(config, np.abs(rewards).mean(axis=0, dtype=np.float64))
    return welfare._replace(alpha=0.0) if np.count_nonzero(welfare.preference) == 1 else welfare


def weighted_rows(store: Store, config: AutoConfig, most: int, seed: int) -> tuple[jax.Array, dict[str, Any]]:
    table = read_table(store, most)
    actions = store.task.actions
    welfare = step_welfare(config, table.reward)
    choices = actions.size * actions.discrete
    if store.within:  # its states hold the episode so far, which is meant to move
        config = dataclasses.replace(config, history=False, guard_slow=False)
    if store.within and choices:
        table = table._replace(planned=planned_gains(store, table, seed))
        config = dataclasses.replace(config, gamma=config.gamma * state_matters(store, table, seed))
    found = weigh_rows(table, welfare, config, choices, bool(store.within), seed)._asdict()
    weights = found.pop("weights")
    if not config.guard_slow:
        del found["held_back"]  # checkpoints of runs from before that setting lack it
    found["effective_sample_share"] = weights.mean() ** 2 / np.mean(weights**2)
    # The least weight keeps the log's own choices in states that have no other.
    ends = np.cumsum(weights + _LEAST_WEIGHT * weights.mean())
    count = min(_DRAWN_ROWS, 64 * len(weights))
    rows = table.rows[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]
    return jnp.asarray(rows), jax.tree.map(np.float32, found)


def draw(rows: jax.Array, count: int, key: jax.Array) -> jax.Array:
    return rows[jax.random.randint(key, (count,), 0, len(rows))]
