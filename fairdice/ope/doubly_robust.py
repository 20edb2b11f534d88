"""The cross-fitted doubly robust estimate, for discrete actions. Each episode gets the score

    V(s_0) + sum_t gamma^t w_t (rho_t (r_t + gamma V(s_(t+1)) - Q(s_t, a_t)) + Q(s_t, pi) - V(s_t))

with rho = pi / b, and the policy's value is its mean. That is right if either the weights or the values are.

- One step: w = 1 (Robins et al., 1994; Dudik et al., 2011).
- A few steps: w is the product of the earlier rho, normalised (Jiang and Li, 2016; Thomas and Brunskill, 2016).
- More: such products degenerate, and w is the ratio of state occupancies (Kallus and Uehara, 2020). That needs a state
  that holds all that matters for the future.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from fairdice.config.evidence import Terms
from fairdice.evaluation.measures import Outcomes, objective_weights
from fairdice.maths.arrays import sums_by
from fairdice.maths.intervals import effective_size
from fairdice.maths.negative_controls import other_errors
from fairdice.maths.sums import sums_to_go
from fairdice.ope.chains.counted import counted_chain, table_states
from fairdice.ope.chains.projected import one_step, projected_chain
from fairdice.ope.chains.solving import Chain, Solution, solve
from fairdice.ope.estimator import Estimate, Reweighting, Target, means_of
from fairdice.ope.links import Links, without_end
from fairdice.ope.log import Part
from fairdice.ope.overlap import reach_refusal

_FEW_STEPS = 5
_FEWEST_PRODUCTS = 50  # effective episodes at the last step
_MOST_PERIODS = 12
_PERIOD_EPISODES = 20
_FALSE_DRIFT = 0.01  # how often a world that does not change is taken to


class DoublyRobust:
    discrete = True

    def __init__(self, endless: bool = True) -> None:
        self._endless = endless
        """Whether to estimate the values with no end too."""

    def fit(self, target: Target, part: Part, terms: Terms) -> Estimate:
        data = part.data
        links = part.links
        firsts = part.line.starts[:-1]
        longest = len(links.followed)
        steps = functools.cache(lambda: one_step(target, part))
        products = _products(steps().ratio, links, part) if longest <= _FEW_STEPS else None
        states = table_states(target, part) if products is None else None
        build: Callable[[Links, np.ndarray], Chain] = (
            functools.partial(projected_chain, steps(), target, part)
            if states is None
            else functools.partial(counted_chain, states, target, part)
        )
        chain, summed, drift = _solved(build, links, part, 1.0)
        mix = np.append(objective_weights(terms, data.task), 0)[:, None]
        discounted = solve(chain, part, mix, terms.gamma, firsts)
        if products is not None:
            summed = summed._replace(occupancy=products)
            discounted = discounted._replace(occupancy=products * terms.gamma**data.times)
        totals, value = (_scores(chain, own, part) for own in (summed, discounted))
        scores = Outcomes(totals[:, :-1], totals[:, -1], value[:, 0])
        if self._endless:
            scores = _with_endless(scores, build, chain, part, mix, terms.gamma)

        weight = summed.occupancy * chain.by_step(lambda period: period.ratio)
        unsupported = summed.occupancy * chain.by_step(lambda period: period.unsupported)
        error = summed.errors.td[:, :-1] * chain.by_step(lambda period: period.left_out)[:, None]
        stake = np.sqrt(np.maximum(summed.errors.effect[:, :-1].mean(axis=0), 0))
        excess = (weight - summed.occupancy)[:, None]
        remembers = products is not None or (states is None and part.log.traces.size > 0)
        controls = excess[:, None] * _sides(summed.errors.td[:, :-1], part, states is not None, products is not None)
        missed = part.log.missed_rewards[part.rows] if states is None else np.zeros(error.shape)
        correction = excess * (sums_to_go(missed, data.episode_starts) if remembers else missed)
        propensity = chain.by_step(lambda period: period.propensity)
        reweighting = Reweighting(weight, propensity, error, unsupported, controls, correction, stake)
        refusal = None
        if products is None and states is None:
            refusal = chain.refusal or reach_refusal(part.whitened, summed.occupancy)
        return Estimate(
            means=means_of(scores),
            model="table of states" if states is not None else "stacked models",
            reweighting=reweighting,
            unsupported=float(np.clip(unsupported.sum() / summed.occupancy.sum(), 0, 1)),
            trusted_steps=0 if remembers else data.times.mean(),
            drift=drift[:-1] * (products is None),
            refusal=refusal,
            thin=refusal is not None and refusal == chain.refusal,
            ratios=steps().raw_ratio if states is None else None,
        )


def _sides(errors: np.ndarray, part: Part, in_table: bool, by_products: bool) -> np.ndarray:
    """(N, 2, K) negative controls. A product of ratios also carries a decision's bias into each later step."""
    starts = part.data.episode_starts
    if in_table or not part.log.followed_traits:
        return other_errors(errors, starts)
    traits = part.log.followed_traits.select(part.rows)
    return traits.sides(errors, starts) * (traits.shortfall(errors, starts) + by_products * part.data.times.mean())


def discounted_scores(target: Target, part: Part, gamma: float) -> np.ndarray:
    """(E, K + 1) each episode's score for its discounted returns and length, on features, to choose among policies."""
    data = part.data
    links = part.links
    longest = len(links.followed)
    steps = one_step(target, part)
    chain, solution, _ = _solved(functools.partial(projected_chain, steps, target, part), links, part, gamma)
    if longest <= _FEW_STEPS and (products := _products(steps.ratio, links, part)) is not None:
        solution = solution._replace(occupancy=products * gamma**data.times)
    return _scores(chain, solution, part)


class _Solved(NamedTuple):
    chain: Chain
    solution: Solution
    drift: np.ndarray
    """(K + 1,) see `_drift`."""


def _solved(build: Callable[[Links, np.ndarray], Chain], links: Links, part: Part, gamma: float) -> _Solved:
    """For each objective and the length. While its errors drift, a chain with more periods is tried.

    That has fewer rows for each, and can diverge. So the one with the least squared error, from chance and drift, wins.
    """
    each = np.eye(part.data.rewards.shape[1] + 1)
    tried = []
    for period_of in np.unique([_periods(part, 1, last=False), _periods(part, 1), _periods(part)], axis=0):
        chain = build(links, period_of)
        solution = solve(chain, part, each, gamma, part.line.starts[:-1])
        tried.append(_Solved(chain, solution, _drift(chain, solution, part)))
        if not tried[-1].drift.any():
            break
    if len(tried) == 1:
        return tried[0]
    sizes = np.append(np.abs(part.data.rewards).mean(axis=0, dtype=np.float64), 1) + 1e-100

    def squared_error(own: _Solved) -> float:
        chance = _scores(own.chain, own.solution, part).var(axis=0) / part.data.episodes
        return float(np.nan_to_num((chance + own.drift**2) @ sizes**-2, nan=np.inf))

    return min(tried, key=squared_error)


def _products(ratio: np.ndarray, links: Links, part: Part) -> np.ndarray | None:
    """(N,) the product of the earlier ratios, with a mean of 1 at each step. None if too few episodes bear it."""
    episode = part.data.episode_of
    times = part.data.times
    factors = np.ones((len(links.followed), part.data.episodes))
    factors[times, episode] = ratio
    staying = np.ones(factors.shape)
    staying[times, episode] = np.where((links.known > 0) | links.lost, links.known, 1)
    before = np.vstack([np.ones(part.data.episodes), np.cumprod(factors * staying, axis=0)[:-1]])
    if len(before) > 1 and effective_size(before[-1] * factors[-1]) < _FEWEST_PRODUCTS:
        return None
    return (before / before.mean(axis=1, keepdims=True))[times, episode]


def _corrections(chain: Chain, solution: Solution, stretch: np.ndarray | float = 1.0) -> np.ndarray:
    """(N, C) what each step adds to its episode's score."""
    ratio = chain.by_step(lambda period: period.ratio) * stretch
    return solution.occupancy[:, None] * (ratio[:, None] * solution.errors.td + solution.errors.gap)


def _scores(chain: Chain, solution: Solution, part: Part) -> np.ndarray:
    """(E, C). Their spread is that of errors that were not fitted."""
    spread = part.sums(_corrections(chain, solution, chain.by_step(lambda period: period.left_out)))
    return solution.values + spread - spread.mean(axis=0) + _corrections(chain, solution).sum(axis=0) / len(spread)


def _with_endless(
    scores: Outcomes,
    build: Callable[[Links, np.ndarray], Chain],
    chain: Chain,
    part: Part,
    mix: np.ndarray,
    gamma: float,
) -> Outcomes:
    ended = part.data.terminated.all()
    if ended and len(chain.period_of) == 1:
        return scores._replace(endless=scores.discounted, endless_all_states=scores.discounted)
    links = without_end(part.data, part.line)
    if links.followed[-1] and not links.known[chain.periods[-1].rows].any():
        return scores
    chain = build(links, chain.period_of)
    first = scores.discounted
    if not ended:
        first = _scores(chain, solve(chain, part, mix, gamma, part.line.starts[:-1]), part)[:, 0]
    sums = _scores(chain, solve(chain, part, mix, gamma, np.arange(len(part.x))), part)[:, 0]
    counts = np.diff(part.line.starts)
    mean = sums.sum() / counts.sum()
    return scores._replace(endless=first, endless_all_states=mean + (sums - mean * counts) / counts.mean())


def _periods(part: Part, most: int = _MOST_PERIODS, last: bool = True) -> np.ndarray:
    """(H,) periods of about equally many rows, and one for the `last` step, which may pay for the whole episode."""
    rows = np.bincount(part.data.times)
    edges = (np.cumsum(rows) - rows) * most // rows.sum()
    if last and rows[-1] >= _PERIOD_EPISODES:
        edges[-1] = most
    return np.unique(edges, return_inverse=True)[1]


def _drift(chain: Chain, solution: Solution, part: Part) -> np.ndarray:
    """(C,) the sizes of an episode's mean errors, summed over the periods in which those are more than chance."""
    corrections = _corrections(chain, solution)
    weight = np.abs(solution.occupancy * chain.by_step(lambda own: own.ratio))
    corrections -= np.outer(weight / max(weight.sum(), 1e-300), corrections.sum(axis=0))
    period_of = _periods(part)
    count = period_of.max() + 1
    units = part.data.units
    cells = units[part.data.episode_of] * count + period_of[part.data.times]
    sums = sums_by(cells, corrections, (units.max() + 1) * count).reshape(units.max() + 1, -1)
    rounding = np.tile(1e-6 * np.append(np.abs(part.data.rewards).max(axis=0), 1), count) + 1e-300
    z = sums.sum(axis=0) / (np.linalg.norm(sums, axis=0) + rounding * len(sums))
    clear = np.abs(z) > special.ndtri(1 - _FALSE_DRIFT / (2 * len(z)))
    return np.abs(clear * sums.sum(axis=0)).reshape(count, -1).sum(axis=0) / part.data.episodes
