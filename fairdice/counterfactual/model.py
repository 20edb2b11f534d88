"""An individual's state at every level, with the same noise and past actions: a counterfactual (Kusner et al., 2017).

    u       = (s' - mu(z, s, a)) / sigma(z, s, a)
    c'[k]   = mu(k, c[k], a) + sigma(k, c[k], a) u

Additive noise is sigma = 1. First states and rewards are carried over in the same way. It runs on NumPy and on JAX.
"""

from collections.abc import Sequence

import numpy as np

from fairdice.maths.arrays import Array, namespace, one_hot
from fairdice.models.features import Regressor
from fairdice.networks.saved import Saved, static


class Conditional(Saved):
    """The location and scale of an outcome, given a level and inputs."""

    kind = "conditional"
    codes: Array
    """(L, Z) each level as inputs of `mean`. Z is 0 where each level has a head of its own."""
    mean: Regressor
    log_variance: Regressor | None
    """Of the one-hot level and the inputs. None for additive noise."""

    def moments(self, x: Array, level: Array) -> tuple[Array, Array]:
        xp = namespace(x)
        mean = self.mean(xp.concatenate([self.codes[level], x], axis=1), level % len(self.mean.weights))
        if self.log_variance is None:
            return mean, xp.ones_like(mean)
        return mean, xp.exp(self.log_variance(xp.concatenate([one_hot(level, len(self.codes)), x], axis=1)) / 2)

    def carry(self, x: Array, level: Array, y: Array, counterfactuals: Array) -> Array:
        """(n, L, outputs) the outcome `y` that followed (n, D) inputs, had those been (n, L, D) `counterfactuals`."""
        count, levels, width = counterfactuals.shape
        mean, scale = self.moments(x, level)
        others = self.moments(counterfactuals.reshape(count * levels, width), np.tile(np.arange(levels), count))
        means, scales = (part.reshape(count, levels, -1) for part in others)
        carried = means + scales * ((y - mean) / scale)[:, None]
        return namespace(y).where(one_hot(level, levels)[:, :, None] > 0, y[:, None], carried)


class Fold(Saved):
    kind = "counterfactual-fold"
    first: Conditional
    state: Conditional
    reward: Conditional


def action_inputs(action: Array, choices: int) -> Array:
    """Discrete actions one-hot, without the first. Continuous ones, which have 0 `choices`, as they are."""
    return one_hot(action, choices)[:, 1:] if choices else action


def missing_entries(states: Array, flagged: tuple[int, ...]) -> Array:
    """(n, d) true where a filled state's indicators say that its value was not seen."""
    width = states.shape[1]
    return states[:, width - len(flagged) :] @ one_hot(np.array(flagged, int), width) > 0.5


class Counterfactuals(Saved):
    """Each step is the mean over the folds. `counterfactuals` are (n, L, d)."""

    kind = "counterfactuals"
    folds: tuple[Fold, ...]
    shares: Array
    """(L,) of the individuals."""
    choices: int = static()
    flagged: tuple[int, ...] = static()
    """`Task.flagged`. A value that was not seen is not moved: each level keeps its own last one."""
    attributes: Array | None = None
    """(L, d) each level's value of the entries that repeat the sensitive attribute, and NaN in the others."""

    @property
    def last_time(self) -> int:
        """From which on its models stay the same."""
        return 0

    def start(self, state: Array, level: Array) -> Array:
        nothing = namespace(state).zeros((len(state), len(self.shares), 0))
        counterfactuals = sum(fold.first.carry(nothing[:, 0], level, state, nothing) for fold in self.folds) / len(
            self.folds
        )
        unseen = missing_entries(state, self.flagged)[:, None]
        return self._with_attributes(namespace(state).where(unseen, state[:, None], counterfactuals))

    def advance(
        self, state: Array, counterfactuals: Array, action: Array, following: Array, level: Array, time: Array
    ) -> Array:
        moved = self._carry([fold.state for fold in self.folds], state, counterfactuals, action, following, level)
        unseen = missing_entries(following, self.flagged)[:, None]
        return self._with_attributes(namespace(state).where(unseen, counterfactuals, moved))

    def _with_attributes(self, counterfactuals: Array) -> Array:
        """Fitted values would differ a little from the logged ones, and so show a learner whose level is real."""
        if self.attributes is None:
            return counterfactuals
        known = self.attributes[None]
        return namespace(counterfactuals).where(known == known, known, counterfactuals)

    def rewards(self, state: Array, counterfactuals: Array, action: Array, reward: Array, level: Array) -> Array:
        """(n, L, K)."""
        return self._carry([fold.reward for fold in self.folds], state, counterfactuals, action, reward, level)

    def fair(self, rewards: Array) -> Array:
        """(n, K) the mean of `rewards` over the population's levels."""
        return (rewards * self.shares[None, :, None]).sum(axis=1)

    def _carry(
        self,
        models: list[Conditional],
        state: Array,
        counterfactuals: Array,
        action: Array,
        outcome: Array,
        level: Array,
    ) -> Array:
        return carry_over(models, state, counterfactuals, action_inputs(action, self.choices), outcome, level)

    def told(self, state: Array, counterfactuals: Array) -> Array:
        """What the learner's actor gets."""
        return counterfactuals


def carry_over(
    models: Sequence[Conditional], state: Array, counterfactuals: Array, action: Array, outcome: Array, level: Array
) -> Array:
    """(n, L, outputs) the mean over the models, for an `action` as inputs."""
    xp = namespace(state)
    x = xp.concatenate([action, state], axis=1)
    others = xp.concatenate([xp.repeat(action[:, None], counterfactuals.shape[1], axis=1), counterfactuals], axis=2)
    return sum(model.carry(x, level, outcome, others) for model in models) / len(models)
