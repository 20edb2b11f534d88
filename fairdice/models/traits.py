"""A person's *traits*: lasting levels of their outcomes that no column records, such as how much they like to buy.

A state that holds earlier outcomes, such as recent purchases, stands in for a trait. A model of single steps then takes
a purchase for the cause of later ones, and pays an action for all of them: spurious state dependence (Heckman, 1981).
A random intercept for each person tells the two apart, given their first state (Wooldridge, 2005).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.data.dataset import Dataset
from fairdice.data.timeline import Timeline
from fairdice.maths.solving import solved
from fairdice.maths.sums import step_before, sums_so_far
from fairdice.models.directions import NEGLIGIBLE_SHARE, along_directions
from fairdice.models.inputs import action_numbers, moved_by

_PRIOR_STEPS = np.append(2.0 ** np.arange(-2, 8), np.inf)
_DECAYS = (0.0, 0.8, 0.98)
_MOST_DIRECTIONS = 32
_MOST_TRAITS = 3
_LEAST_SHARE = 0.01  # of the first trait's variance
_FALSE_ALARMS = 1e-3
_ROUNDING = 1e-10


class _Terms(NamedTuple):
    """Each (N, C)."""

    state: np.ndarray
    """With a constant and the step."""
    action: np.ndarray
    earlier: np.ndarray
    """Fading sums of the earlier actions, since a late effect is no trait."""
    first: np.ndarray
    """The entries that change, at the episode's first step."""


class _Fit(NamedTuple):
    """Of one outcome, by generalised least squares."""

    deviance: float
    prior_steps: float
    """The variance of a step's noise over that of the intercepts."""
    weights: np.ndarray


def traits(data: Dataset, line: Timeline, x: np.ndarray) -> np.ndarray:
    """(R, C) what the steps before each of a timeline's (R, D) states `x` tell of them. C is 0 if people are alike.

    The rewards can show a trait, and so can the entries that actions move. Those signs are summed by what they foretell
    of the rewards and the ends.
    """
    moves = data.complete & ~data.terminals
    if not (moves & (data.times > 0)).any():
        return x[:, :0]
    terms = _terms(data, x[line.steps])
    before_last = data.times < data.times.max()
    rewards = data.rewards.astype(np.float64)
    changes = line.states[line.steps + moves] - line.states[line.steps]
    moved = changes[:, moved_by(terms.action[moves], changes[moves], terms.state[moves])]
    signs = [*_intercepts(data, line, terms, rewards, before_last), *_intercepts(data, line, terms, moved, moves)]
    if not signs:
        return x[:, :0]
    found = np.transpose(signs)
    outcomes = _reduced(np.column_stack([rewards, data.terminals & before_last]))
    slopes = solved(np.hstack([found[line.steps], *terms[:-1]]), outcomes).weights[: len(signs)]
    return along_directions(found @ slopes, _MOST_TRAITS, line.steps, _LEAST_SHARE, standardise=False)


def _terms(data: Dataset, x: np.ndarray) -> _Terms:
    starts = data.episode_starts
    first = x[starts[:-1]]
    changes = (x != first[data.episode_of]).any(axis=0)
    now = _reduced(x[:, changes])
    state = np.column_stack([np.ones(len(x)), data.times / data.times.max(), now, now**2, _reduced(x[:, ~changes])])
    action = _reduced(action_numbers(data))
    earlier = np.hstack([step_before(sums_so_far(action, starts, decay), starts) for decay in _DECAYS])
    return _Terms(state, action, _reduced(earlier), _reduced(first[:, changes])[data.episode_of])


def _reduced(values: np.ndarray) -> np.ndarray:
    return along_directions(values, _MOST_DIRECTIONS, least_share=NEGLIGIBLE_SHARE)


def _intercepts(data: Dataset, line: Timeline, terms: _Terms, y: np.ndarray, seen: np.ndarray) -> Iterator[np.ndarray]:
    """(R,) a person's expected intercept, for each main direction of the (N, K) `y` in which people clearly differ.

    Only the steps that are `seen` count. The test is of the likelihood ratio.
    """
    starts = data.episode_starts
    size = sum(own.shape[1] for own in terms)
    known = size - terms.first.shape[1]
    columns = seen[:, None] * np.hstack([*terms, along_directions(y, _MOST_TRAITS, seen, NEGLIGIBLE_SHARE)])
    gram = columns.T @ columns
    sums = np.add.reduceat(columns, starts[:-1])
    counts = np.bincount(data.episode_of, seen)

    def fits(prior: float, used: int) -> list[_Fit]:
        own = gram - (sums.T / (counts + prior)) @ sums
        weights = solved(own[:used, :used], own[:used, size:], _ROUNDING).weights
        left = np.diag(own[size:, size:] - own[size:, :used] @ weights) / seen.sum()
        deviances = seen.sum() * np.log(np.maximum(left, NEGLIGIBLE_SHARE)) + np.log1p(counts / prior).sum()
        return [_Fit(deviance, prior, each) for deviance, each in zip(deviances, weights.T, strict=True)]

    tried = zip(*(fits(prior, size) for prior in _PRIOR_STEPS), strict=True)
    for outcome, alike, rivals in zip(columns[:, size:].T, fits(np.inf, known), tried, strict=True):
        best = min(rivals, key=lambda own: own.deviance)
        if special.chdtrc(1 + size - known, max(alike.deviance - best.deviance, 0)) < _FALSE_ALARMS:
            errors, steps = sums_so_far(np.column_stack([outcome - columns[:, :size] @ best.weights, seen]), starts).T
            found = (terms.first[starts[:-1]] @ best.weights[known:])[line.episode]
            found[line.steps[line.continued] + 1] += (errors / (steps + best.prior_steps))[line.continued]
            yield found
