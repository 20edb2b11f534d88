"""The log's rows, each about as often as its weight says: systematic resampling."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.config.auto import AutoConfig
from fairdice.data.store import Store
from fairdice.learners.auto.fronts import front_welfares
from fairdice.learners.auto.reweight.shaping import with_shaping
from fairdice.learners.auto.reweight.transitions import Transitions, read_transitions
from fairdice.learners.auto.reweight.weighting import Weighting, weigh_rows
from fairdice.learners.shared.welfares import step_welfare
from fairdice.maths.intervals import effective_size, standard_error

_DRAWN_ROWS = 2**20
_DRAWS_PER_ROW = 64
NO_GAIN = "The log cannot show an improvement on its own behaviour"


def unguarded(config: AutoConfig) -> AutoConfig:
    """For weights that are not the last word on the policy."""
    return dataclasses.replace(
        config,
        partial_out=False,
        local_beta=False,
        self_normalise=False,
        negative_controls=False,
        myopic_path=False,
        check_returns=False,
    )


def weighed(store: Store, config: AutoConfig, most: int, seed: int) -> tuple[Transitions, list[Weighting]]:
    """At most `most` rows. Their weights are for the goal, and then for any points of a front."""
    log = read_transitions(store, most, config.state_components)
    welfare = step_welfare(store, config)
    if store.within:  # its states hold the episode so far, which is meant to move
        config = dataclasses.replace(unguarded(config), history=False, guard_slow=False)
    greedy = bool(store.within and not store.goal)
    if greedy and log.choices:
        log, config = with_shaping(store, log, config, seed)
    others = front_welfares(store, welfare, config.front_points) if config.front_points and not store.within else []
    return log, list(weigh_rows(log, [welfare, *others], config, greedy, seed))


def resampled_rows(store: Store, config: AutoConfig, most: int, seed: int) -> tuple[jax.Array, dict[str, np.ndarray]]:
    """From at most `most` rows. Also returns what the weighting found."""
    log, (chosen, *others) = weighed(store, config, most, seed)
    found = chosen._asdict()
    del found["problem"]
    weights = found.pop("weights")
    moves = [found.pop("moves"), *(own.moves for own in others)]
    if others:
        each = [np.zeros((2, log.reward.shape[1])) if own is None else own for own in moves]
        found |= {"moves": np.array([own.mean(axis=0) for own in each]), "move_error": standard_error(each[0])}
    settings = {
        "held_back": config.guard_slow,
        "myopic": config.myopic_path,
        "contradicted": config.check_returns,
        "confounded": config.negative_controls,
    }
    for name, setting in settings.items():
        if store.within or not setting:
            del found[name]  # checkpoints of runs from before that setting lack it
    found["effective_sample_share"] = effective_size(weights) / len(weights)
    ends = np.cumsum(weights + config.min_row_weight * weights.mean())
    count = min(_DRAWN_ROWS, _DRAWS_PER_ROW * len(weights))
    rows = log.rows[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]
    return jnp.asarray(rows), jax.tree.map(np.float32, found)


def draw(rows: jax.Array, count: int, key: jax.Array) -> jax.Array:
    return rows[jax.random.randint(key, (count,), 0, len(rows))]
