"""What a fair policy decides from: the mean of a person's counterfactual states at each level.

A number shows its noise exactly, so the mean is the same whichever level is real. A discrete value shows only an
interval for its noise, and that interval depends on the real level. So whatever a policy is told of that noise buys
value with unfairness. `leeway` sets how much it is told:

    0   nothing about the person, so decisions depend only on earlier actions
    1   the noise of the numbers
    2   also the posterior of every other column's noise; the learner is trained here
    3   also the real level's effect on the state

A learner would undo any shrinking of its inputs, so leeway is set after training.
"""

import numpy as np

from fairdice.counterfactual.model import Conditional, action_inputs, carry_over
from fairdice.counterfactual.structural import Past, Structural
from fairdice.maths.arrays import Array
from fairdice.networks.saved import Saved

BLIND = 0.0
NUMBERS = 1.0
TRAINED = 2.0
UNAWARE = 3.0


class MeanCounterfactuals(Saved):
    """Each step is the mean over the folds. `counterfactuals` are (n, L, d)."""

    kind = "mean-counterfactuals"
    folds: tuple[Structural, ...]
    reward_folds: tuple[Conditional, ...]
    shares: Array
    """(L,) of the individuals."""
    exposure: Array
    """(d,) how far the level moves each discrete column, as a share of the most moved one. 0 for a number."""
    kept: Array
    """(d,) the share of what each entry shows of its noise that the policy is told."""
    real: Array
    """(d,) the share of the way from the levels' mean to the real state."""

    @property
    def last_time(self) -> int:
        """From which on its mechanisms stay the same."""
        timing = self.folds[0].causes.timing
        return len(timing.spline) - 1 if timing else 0

    def with_leeway(self, leeway: float) -> "MeanCounterfactuals":
        """A discrete column is shrunk like a noisy signal: the less the level moves it, the more of it is kept."""
        numbers, discrete, real = np.clip(leeway - np.array([BLIND, NUMBERS, TRAINED]), 0, 1)
        exposure = np.asarray(self.exposure)
        shrunk = discrete / np.maximum(discrete + (1 - discrete) * exposure, 1e-12)
        varies = np.isnan(np.asarray(self.folds[0].causes.attributes)[0])
        return self.replace(kept=np.where(exposure > 0, shrunk, numbers), real=real * varies)

    def start(self, state: Array, level: Array) -> Array:
        return self._expect(None, None, state, level)

    def advance(
        self, state: Array, counterfactuals: Array, action: Array, following: Array, level: Array, time: Array
    ) -> Array:
        past_at_levels = self.folds[0].past_at_levels(counterfactuals.reshape(-1, state.shape[1]), action, time)
        return self._expect(Past(state, action, time), past_at_levels, following, level)

    def _expect(self, past: Past | None, past_at_levels: Past | None, state: Array, level: Array) -> Array:
        total: Array = sum(fold.expect(past, past_at_levels, state, level, self.kept) for fold in self.folds)
        return total.reshape(len(state), -1, state.shape[1]) / len(self.folds)

    def told(self, state: Array, counterfactuals: Array) -> Array:
        """What the learner's actor gets."""
        return counterfactuals + (self.real[None] * (state - self.fair(counterfactuals)))[:, None]

    def rewards(self, state: Array, counterfactuals: Array, action: Array, reward: Array, level: Array) -> Array:
        """(n, L, K)."""
        action = action_inputs(action, self.folds[0].causes.choices)
        return carry_over(self.reward_folds, state, counterfactuals, action, reward, level)

    def fair(self, at_levels: Array) -> Array:
        """(n, K) the mean of (n, L, K) over the population's levels."""
        return (at_levels * self.shares[None, :, None]).sum(axis=1)
