"""Negative controls in a log whose decisions go with people's traits, beyond what the state shows.

The earlier errors of `maths/negative_controls.py` fail there, since a state that holds earlier outcomes absorbs them.
The traits' forecasts take their place. A weight's slope on those is its slope on the traits themselves, by regression
calibration (Carroll et al., 2006). An error goes with what is still unknown of them as with what its own step reveals.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.maths.negative_controls import other_errors
from fairdice.maths.solving import solved
from fairdice.models.inputs import state_inputs, z_by_person
from fairdice.ope.prognosis import fitted_on

FOLLOWED = (
    "A person's decisions go with their earlier outcomes, beyond what the models find in the state. They may follow "
    "something lasting, such as a confounder, so a gain must exceed what that could explain. If you know what they "
    "followed, add it as a state column."
)
_FALSE_ALARMS = 0.01
_MARGIN = 2  # the forecasts only say what a confounder could explain, and the later errors how much it does


class FollowedTraits(NamedTuple):
    """Each (N, C)."""

    news: np.ndarray
    """The forecasts beyond what the state tells, times their inverse covariance."""
    revealed: np.ndarray
    """How each step changes them."""

    def select(self, rows: np.ndarray) -> "FollowedTraits":
        return FollowedTraits(self.news[rows], self.revealed[rows])

    def sides(self, errors: np.ndarray, starts: np.ndarray, decay: float = 1.0) -> np.ndarray:
        """(N, 2, K) the `other_errors`, with what the forecasts foretell of the later in place of the earlier."""
        later = other_errors(errors, starts, decay)[:, 1]
        return np.stack([_MARGIN * self.news @ self._unknown(errors, _as_later(starts, decay)), later], axis=1)

    def shortfall(self, errors: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """(K,) how many times more of the traits is in a step's own error than in the later, when more is known."""
        own, later = (np.linalg.norm(self._unknown(errors, each), axis=0) for each in (1, _as_later(starts, 1)))
        return np.maximum(own / (later + 1e-300), 1)

    def _unknown(self, errors: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
        """(C, K) the weighted covariance of what is still unknown with the errors."""
        weights = weights * self.revealed.any(axis=1, keepdims=True)
        return (weights * self.revealed).T @ errors / (weights.sum() + 1e-300)


def _as_later(starts: np.ndarray, decay: float) -> np.ndarray:
    """(N, 1) how much each step counts among the later errors of the others."""
    return other_errors(np.ones((starts[-1], 1)), starts, decay)[:, 0]


def followed_traits(data: Dataset, line: Timeline, traits: np.ndarray, surprises: np.ndarray) -> FollowedTraits | None:
    """If the (N, A) `surprises` of the actions go with the (R, C) forecast `traits`, by a score test."""
    x = state_inputs(data)
    own = traits[line.steps]
    news = own - fitted_on(np.ones(len(x), bool), x, own)(x)
    z = z_by_person(data, surprises[:, :, None] * news[:, None])
    if 2 * z.size * special.ndtr(-np.abs(z).max()) > _FALSE_ALARMS:
        return None
    dual = solved(news.T @ news / len(news), news.T).weights.T
    return FollowedTraits(dual, traits[line.steps + line.continued] - own)
