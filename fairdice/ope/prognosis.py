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
from fairdice.models.directions import along_directions
from fairdice.ope.links import Links

_MOST_AHEAD = 3
_MOST_SCORES = 12
_LEAST_SHARE = 3e-3  # of the first direction's variance; each further feature costs a small log precision
_ROUNDING = 1e-4


class Outlook(NamedTuple):
    """At each of R states."""

    paid: np.ndarray
    """(R, K) the reward of any step but the last, which may pay for the whole episode."""
    paid_last: np.ndarray  # (R, K)
    staying: np.ndarray
    """(R, 1) the chance of going on."""


class Prognosis(NamedTuple):
    """At each of the R states of a timeline."""

    outlook: Outlook
    scores: np.ndarray
    """(R, P) the main directions of the `outlook`, and of two more things.

    One is their part from the entries that never change, which would otherwise fade in a chain. The other is what they
    will be at the next state, which shows whether a treatment that is kept suits the person.
    """
    changes: np.ndarray
    """(D,) which entries of the state do."""


def outlook_model(x: np.ndarray, data: Dataset, links: Links) -> Callable[[np.ndarray], Outlook]:
    """From the (N, D) inputs at each step."""
    last = data.times == data.times.max()
    paying = fitted_on(~last, x, data.rewards)
    paying_more = fitted_on(last, x, data.rewards - paying(x))
    going_on = fitted_on(links.known > 0, x, links.staying[:, None])
    return lambda at: Outlook(paid := paying(at), paid + paying_more(at), np.maximum(going_on(at), 0))


def prognosis(states: np.ndarray, data: Dataset, line: Timeline, links: Links) -> Prognosis:
    """From the (R, D) `states` of the timeline."""
    x = states[line.steps]
    expected = outlook_model(x, data, links)
    at_once = expected(states)
    moves = line.continued & ~data.terminals
    changes = (states[line.steps + moves] != x).any(axis=0)
    now = np.hstack(at_once)
    spread = now.std(axis=0) + _ROUNDING * np.abs(now).max(axis=0) + 1e-300
    lasting = np.hstack(expected(np.where(changes, x.mean(axis=0), states)))
    ahead = fitted_on(moves, x, _directions(now / spread, _MOST_AHEAD)[line.steps + moves])(states)
    scores = _directions(np.hstack([now / spread, lasting / spread, ahead]), _MOST_SCORES)
    return Prognosis(at_once, scores, changes)


def _directions(values: np.ndarray, most: int) -> np.ndarray:
    return along_directions(values, most, least_share=_LEAST_SHARE, standardise=False)


def fitted_on(
    rows: np.ndarray, x: np.ndarray, y: np.ndarray, multiplier: np.ndarray | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """An additive model of `y`, or of its slope on an (N, 1) `multiplier`, from some `rows`."""
    if not y[rows].size:
        return lambda at: np.zeros((len(at), y.shape[1]))
    by = np.ones((len(x), 1)) if multiplier is None else multiplier
    constant, functions = additive(x[rows], y[rows].astype(np.float64), by[rows], np.zeros(1, int))
    return lambda at: functions.every_head(at)[:, 0] + (multiplier is None) * constant
