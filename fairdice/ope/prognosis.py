"""What additive models expect of each state under the logged practice: its prognostic scores.

These few numbers hold what a wide state says about the future. So a linear chain can follow them, and leave out the
many entries that never change.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.models.additive import additive
from fairdice.models.directions import main_directions
from fairdice.ope.links import Links

_MOST_AHEAD = 3


class Prognosis(NamedTuple):
    """At each of the R states of a timeline."""

    paid: np.ndarray
    """(R, K) the reward of any step but the last, which may pay for the whole episode."""
    paid_last: np.ndarray  # (R, K)
    staying: np.ndarray
    """(R, 1) the chance of going on."""
    lasting: np.ndarray
    """(R, 2 K + 1) the same three, from the entries that never change. Else that part would fade in a chain."""
    ahead: np.ndarray
    """(R, P) the main directions of the three at the next state. They show whether a treatment that is kept suits."""
    changes: np.ndarray
    """(D,) which entries do."""

    @property
    def now(self) -> np.ndarray:
        """(R, 2 K + 1 + P)."""
        return np.hstack([self.paid, self.paid_last, self.staying, self.ahead])


def prognosis(states: np.ndarray, data: Dataset, line: Timeline, links: Links) -> Prognosis:
    """From the (R, D) `states` of the timeline."""
    x = states[line.steps]
    last = data.times == data.times.max()
    paying = fitted_on(~last, x, data.rewards)
    paying_more = fitted_on(last, x, data.rewards - paying(x))
    going_on = fitted_on(links.known > 0, x, links.carry[:, None])

    def expected(at: np.ndarray) -> list[np.ndarray]:
        return [paid := paying(at), paid + paying_more(at), going_on(at)]

    paid, paid_last, staying = at_once = expected(states)
    moves = line.continued & ~data.terminals
    following = np.hstack(at_once)[line.steps + moves]
    shift, basis = main_directions(following, _MOST_AHEAD)
    moving = fitted_on(moves, x, (following - shift) @ basis)
    changes = (states[line.steps + moves] != x).any(axis=0)
    lasting = np.hstack(expected(np.where(changes, x.mean(axis=0), states)))
    return Prognosis(paid, paid_last, np.maximum(staying, 0), lasting, moving(states), changes)


def fitted_on(
    rows: np.ndarray, x: np.ndarray, y: np.ndarray, multiplier: np.ndarray | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """An additive model of `y`, or of its slope on an (N, 1) `multiplier`, from the marked `rows`."""
    if not y[rows].size:
        return lambda at: np.zeros((len(at), y.shape[1]))
    by = np.ones((len(x), 1)) if multiplier is None else multiplier
    constant, functions = additive(x[rows], y[rows].astype(np.float64), by[rows], np.zeros(1, int))
    return lambda at: functions.every_head(at)[:, 0] + (multiplier is None) * constant
