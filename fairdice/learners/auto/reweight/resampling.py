"""The log's rows, each about as often as its weight says: systematic resampling."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.reweight.shaping import expected_shaped_rewards, state_matters
from fairdice.learners.auto.reweight.transitions import read_transitions
from fairdice.learners.auto.reweight.weighting import weigh_rows
from fairdice.learners.shared.welfares import step_welfare
from fairdice.maths.intervals import effective_size

_DRAWN_ROWS = 2**20
_DRAWS_PER_ROW = 64
NO_GAIN = "The log cannot show an improvement on its own behaviour"


def resampled_rows(store: Store, config: AutoConfig, most: int, seed: int) -> tuple[jax.Array, dict[str, np.ndarray]]:
    """From at most `most` rows. Also returns what the weighting found."""
    log = read_transitions(store, most, config.state_components)
    welfare = step_welfare(store, config)
    if store.within:  # its states hold the episode so far, which is meant to move
        config = dataclasses.replace(config, history=False, guard_slow=False)
    greedy = bool(store.within and not store.goal)
    if greedy and log.choices:
        log = log._replace(shaped=expected_shaped_rewards(store, log, config, seed))
        config = dataclasses.replace(config, gamma=config.gamma * state_matters(store, log, config, seed))
    found = weigh_rows(log, welfare, config, greedy, seed)._asdict()
    weights = found.pop("weights")
    if not config.guard_slow:
        del found["held_back"]  # checkpoints of runs from before that setting lack it
    found["effective_sample_share"] = effective_size(weights) / len(weights)
    ends = np.cumsum(weights + config.min_row_weight * weights.mean())
    count = min(_DRAWN_ROWS, _DRAWS_PER_ROW * len(weights))
    rows = log.rows[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]
    return jnp.asarray(rows), jax.tree.map(np.float32, found)


def draw(rows: jax.Array, count: int, key: jax.Array) -> jax.Array:
    return rows[jax.random.randint(key, (count,), 0, len(rows))]
