"""What an action adds to the return over several steps, among states that do not recur.

A channel of `values.py` counts only if a test shows that the action changes it. The others hold nothing but noise.
"""

import numpy as np

from fairdice.learners.auto.compare.values import Channels, Motion, Values, spanning
from fairdice.maths.attrition import presence
from fairdice.maths.negative_controls import confounded, other_errors
from fairdice.maths.sums import sums_so_far
from fairdice.models.score_tests import no_effect_chances
from fairdice.ope.log import Log

_LEVELS = Channels(reward=0.02, ending=0.02, move=0.02, later=0.002)
"""Of their tests. What the models miss of a prognosis biases `later` once for every step that follows."""
_CONTROL_LEVEL = 0.02
"""That bias shows on the earlier steps too, so `later` must also stand out from those."""
_MOST_SHIFT = 1.0  # the chi-square divergence of occupancies at which half of the log's states still count
_UNTOLD = Channels(reward=True, ending=True, move=True, later=False)


class Advantages:
    def __init__(self, log: Log, surprises: np.ndarray, usual: np.ndarray, gamma: float, exact: bool = False) -> None:
        """`surprises` are the (N, A) actions less their chances, and `usual` is the (N, K) reward to be expected.

        A constraint needs a policy's `exact` returns, and not only their sign. The chain then also follows that
        policy's own chances: once it has treated someone, it may never choose them again.
        """
        data = log.data
        self._log = log
        self._gamma = gamma
        self._exact = exact
        self._discounts = gamma**data.times * presence(data.episode_starts, data.staying)
        self._values = Values(log, usual, gamma)
        channels = np.array(self._values.channels)
        at_once = channels[:-1].sum(axis=0)
        beyond_earlier = channels[-1] - (sums_so_far(at_once, data.episode_starts, gamma) - at_once)
        tested = np.array([*channels, beyond_earlier])
        *chances, control = no_effect_chances(log.x[log.line.steps], surprises, tested, data.episode_of)
        shown = Channels(*np.less(chances, _LEVELS).tolist())
        self.shown = shown._replace(later=bool(shown.later and control < _CONTROL_LEVEL))
        """Through which of them the log shows that actions act."""
        counted = self.shown if any(self.shown) else _UNTOLD
        self.each = np.tensordot(counted, channels, 1)
        """(N, K) for each logged step. If no channel is shown, its TD error."""
        self.at_once = np.tensordot(counted._replace(later=False), channels, 1)
        """The same, as far as the next state shows it."""
        self._controls = other_errors(self.each, data.episode_starts)

    def _ratios(self, probabilities: np.ndarray) -> np.ndarray:
        log = self._log
        return probabilities[log.line.steps, log.data.actions] / log.propensities

    def _shift(self, probabilities: np.ndarray) -> np.ndarray:
        motion = self._values.motion
        if self._exact:
            features = spanning(motion.state[:, 1:], probabilities[self._log.line.steps])
            motion = Motion(self._log, features, self._gamma)
        return motion.shift(self._ratios(probabilities), self.shown)

    def occupancy(self, probabilities: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(n,) how many of a policy's steps each row stands for, per logged step. All alike if its chain diverges."""
        with np.errstate(over="ignore", invalid="ignore"):
            shift = self._shift(probabilities)[rows] / self._discounts.mean()
            weights = np.maximum(1 + shift, 0)
            weights *= (1 + shift.mean()) / weights.sum()
        return weights if 0 < weights.sum() < np.inf else np.full(len(rows), 1 / len(rows))

    def gains(self, probabilities: np.ndarray) -> np.ndarray | None:
        """(N, K) each step's score for what a policy with these (R, A) probabilities gains in discounted returns.

        That is the performance difference (Kakade and Langford, 2002), and what corrects V: with the occupancy ratio w,

            w (pi / b - 1) advantage + (w - 1) TD error

        It is far less noisy than the chain of `ope/`, but leans more on the state. So it is None where that hides an
        effect or may hide a confounder, and for a policy that meets other states than the log does.
        """
        log = self._log
        if self.shown.later or not any(self.shown) or log.followed_traits:
            return None
        ratios = self._ratios(probabilities)
        with np.errstate(over="ignore", invalid="ignore"):
            shift = self._shift(probabilities)
            if not np.mean(shift**2) <= _MOST_SHIFT * self._discounts.mean() ** 2:
                return None
        excess = ((self._discounts + shift) * (ratios - 1))[:, None]
        if confounded(np.add.reduceat(excess[:, None] * self._controls, log.data.episode_starts[:-1])):
            return None
        return excess * self.each + shift[:, None] * self._values.errors
