"""FairDICE solved exactly on the log's empirical model, for finite states.

There is one weight for each state and action, so unlike the sampled objective it gives no credit for luck. A successor
that the log never leaves counts as terminal, or no occupancy would be feasible.
"""

import jax
import numpy as np
import scipy.sparse

from fairdice.actors.simple import TableActor
from fairdice.base.errors import InputError, TrainingError
from fairdice.config.learners import TabularConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Result, WithoutUpdates
from fairdice.learners.shared import occupancy
from fairdice.learners.shared.objectives import (
    discount_warnings,
    ending_warnings,
    first_point,
    require_met,
    require_reached,
    require_suited,
    welfare_of,
    without_interval,
)
from fairdice.maths.chains import discounted_sum
from fairdice.maths.intervals import effective_size

_MOST_STATES = 3000
_TOLERANCE = 1e-4  # of a constraint's size


class Tabular(WithoutUpdates[TabularConfig]):
    def prepare(self, store: Store, config: TabularConfig, key: jax.Array) -> jax.Array:
        store.require_transitions()
        require_suited(store, config)
        if not store.task.actions.discrete or store.frame_stack > 1:
            raise InputError("fairdice-tabular needs discrete actions and no frame stack. Use --learner fairdice.")
        count = len(np.unique(_states(store)[1][: store.size]))
        if count > min(_MOST_STATES, max(store.size / 2, 100)):
            raise InputError(
                f"fairdice-tabular needs at most {_MOST_STATES:,} states that recur, and these {store.size:,} steps "
                f"have {count:,} different ones. Use --learner fairdice."
            )
        return key

    def finish(self, key: jax.Array, store: Store, config: TabularConfig) -> Result:
        examples, state_of = _states(store)
        choices = store.task.actions.size
        log = jax.device_get(store)
        rows = log.complete_rows
        ends = log.episode_starts[1:][log.terminated] - 1
        known, state = np.unique(state_of[rows], return_inverse=True)
        position = np.full(len(examples), -1)
        position[known] = np.arange(len(known))
        pairs, pair, counts = np.unique(state * choices + log.actions[rows], return_inverse=True, return_counts=True)
        following = np.where(np.isin(rows, ends), -1, position[state_of[log.successors[rows]]])
        goes_on = following >= 0
        shape = (len(pairs), len(known))
        moves = scipy.sparse.csr_array((1 / counts[pair[goes_on]], (pair[goes_on], following[goes_on])), shape)
        stays = scipy.sparse.csr_array((np.ones(len(pairs)), (np.arange(len(pairs)), pairs // choices)), shape)
        rewards = store.scaled_rewards()[rows]
        reward = np.stack([np.bincount(pair, column) / counts for column in rewards.T], axis=1)
        firsts = position[state_of[log.episode_starts[:-1]]]
        start = np.bincount(firsts[firsts >= 0], minlength=len(known)) / (firsts >= 0).sum()
        start *= 1 - config.gamma + config.terminal_correction * config.gamma * (1 - goes_on.mean())
        share = counts / len(rows)
        mass = float(start.sum() / (1 - config.gamma * goes_on.mean()))
        welfare = welfare_of(store, config, mass)
        if welfare.constraints:
            habits = stays.T * (share / (stays @ (stays.T @ share)))
            welfare = welfare.beside_log(start @ discounted_sum(config.gamma * habits @ moves, habits @ reward))
        counted = welfare.preference > 0
        flow = config.gamma * moves - stays
        own = welfare.of_objectives(counted)
        program = occupancy.Program(share, reward[:, counted], flow, start, own, config.divergence)
        optimum = occupancy.solve(program, config.beta, first_point(store, welfare, mass)[counted])
        used = share * optimum.weight
        mu = np.zeros(len(counted))
        if not optimum.converged:
            require_reached(store, config, np.zeros(len(counted)))
            raise TrainingError(
                "The exact solver did not converge. Raise --beta, lower --alpha, or rescale the rewards."
            )
        slack = welfare.slack(used @ reward)
        discounted = discount_warnings(store, config)
        require_met(store, slack, _TOLERANCE, *discounted)
        mu[counted] = optimum.mu
        table = np.zeros((len(known), choices))
        table.flat[pairs] = used + 1e-30 * share  # a state that the optimum never visits keeps the log's own choices
        states = np.asarray(store.observation_scaler(log.observations[examples[known]])).reshape(len(known), -1)
        summary = {"beta": config.beta, "mu": mu, "effective_sample_share": effective_size(optimum.weight, share)}
        return Result(
            TableActor(states, table / table.sum(axis=1, keepdims=True)),
            summary | {"k": used @ reward},
            (*ending_warnings(store, config), *discounted),
            without_interval(slack),
        )


def _states(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """A stored observation for each distinct one, and which of those each stored observation is."""
    flat = np.ascontiguousarray(np.asarray(store.observations).reshape(len(store.observations), -1) + np.uint8(0))
    seen: dict[bytes, int] = {}
    state_of = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in flat])
    return np.unique(state_of, return_index=True)[1], state_of
