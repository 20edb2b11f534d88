"""Maximum likelihood for models with several linear predictors, keeping only the terms that the rows support."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.models.features import Features, linear
from fairdice.models.least_squares import inverse_root

_ROUNDS = 40
_HALVINGS = 12
_RELEVANCE_ROUNDS = 8
_IRRELEVANT = 100  # a penalty, over the information in the rows
_SETTLED = 0.02  # gain in log likelihood
_NEAR = 2.0
_RIDGE = 0.05
"""On standardised terms. It keeps a weight finite where the rows never contradict a rule."""


class Block(NamedTuple):
    """One linear predictor."""

    terms: np.ndarray  # (N, F)
    weights: np.ndarray
    """(F,) the places of its weights. Blocks may share some."""


class Slopes(NamedTuple):
    """Of each row's log likelihood in its M predictors."""

    score: np.ndarray  # (N, M)
    information: Callable[[int, int], np.ndarray]
    """(N,) for a pair of predictors."""


class Family(NamedTuple):
    """Functions of (N, M) predictors."""

    log_likelihood: Callable[[np.ndarray], np.ndarray]
    slopes: Callable[[np.ndarray], Slopes]


class Fit(NamedTuple):
    weights: np.ndarray
    """(P,), 0 for the terms that were dropped."""
    draws: np.ndarray
    """(B, P) for each reweighting of the rows."""
    log_likelihood: np.ndarray
    """(N,), also of the rows with no weight."""


def maximise(
    family: Family,
    blocks: Sequence[Block],
    start: np.ndarray,
    doubt: np.ndarray,
    weight: np.ndarray,
    reweightings: np.ndarray | None = None,
) -> Fit:
    """By Fisher scoring, with automatic relevance determination (MacKay, 1992).

    A weight is dropped unless its squared z-score exceeds its (P,) `doubt`. Those that stay are then shrunk only by
    their own uncertainty, as in the relaxed lasso (Meinshausen, 2007). For each of (B, N) `reweightings`, one further
    step from the optimum stands for a refit: the one-step bootstrap (Kline and Santos, 2012).
    """
    weights = start.astype(float)
    penalty = np.full(len(start), _RIDGE)
    live = np.ones(len(start), bool)
    judging = False

    def objective(weights: np.ndarray) -> float:
        return float(weight @ family.log_likelihood(_predictors(blocks, weights)) - penalty @ weights**2 / 2)

    for number in range(_ROUNDS):
        slopes = family.slopes(_predictors(blocks, weights))
        information = _information(blocks, slopes, weight, len(start))
        gradient = _gradients(blocks, slopes, weight[None], len(start))[0]
        moments = gradient + information @ weights
        for _ in range(_RELEVANCE_ROUNDS if judging else 0):
            inverse = _inverse(information, penalty, live)
            determined = np.clip(1 - penalty[live] * np.diag(inverse), 1e-9, 1)
            penalty[live] = np.maximum(doubt[live] * determined / ((inverse @ moments[live]) ** 2 + 1e-30), _RIDGE)
            live &= (doubt == 0) | (penalty < _IRRELEVANT * np.diag(information))
        inverse = _inverse(information, penalty, live)
        step = -weights
        step[live] += inverse @ moments[live]
        before = objective(weights)
        for _ in range(_HALVINGS):
            if (gain := objective((weights + step) * live) - before) >= 0:
                break
            step /= 2
        weights = (weights + step * (gain >= 0)) * live
        blocks = [_among(block, live) for block in blocks]
        if not gain > _SETTLED and (judging or not doubt.any()):
            if doubt.max() <= 1:
                break
            doubt = np.minimum(doubt, 1)
        judging = bool(doubt.any()) and (judging or not gain > _NEAR or number >= _ROUNDS // 2)
    predictors = _predictors(blocks, weights)
    draws = np.tile(weights, (1 if reweightings is None else len(reweightings), 1))
    if reweightings is not None:
        shifts = _gradients(blocks, family.slopes(predictors), reweightings - weight, len(start))
        draws[:, live] += shifts[:, live] @ inverse
    return Fit(weights, draws, family.log_likelihood(predictors))


def _among(block: Block, live: np.ndarray) -> Block:
    own = live[block.weights]
    return block if own.all() else Block(block.terms[:, own], block.weights[own])


def _predictors(blocks: Sequence[Block], weights: np.ndarray) -> np.ndarray:
    return np.stack([block.terms @ weights[block.weights] for block in blocks]).T


def _gradients(blocks: Sequence[Block], slopes: Slopes, weightings: np.ndarray, size: int) -> np.ndarray:
    gradients = np.zeros((len(weightings), size))
    for block, score in zip(blocks, slopes.score.T, strict=True):
        gradients[:, block.weights] += (weightings * score) @ block.terms
    return gradients


def _information(blocks: Sequence[Block], slopes: Slopes, weight: np.ndarray, size: int) -> np.ndarray:
    total = np.zeros((size, size))
    for a, b in itertools.combinations_with_replacement(range(len(blocks)), 2):
        part = blocks[a].terms.T @ (blocks[b].terms * (weight * slopes.information(a, b))[:, None])
        total[np.ix_(blocks[a].weights, blocks[b].weights)] += part / 2 if a == b else part
    return total + total.T


def _inverse(information: np.ndarray, penalty: np.ndarray, live: np.ndarray) -> np.ndarray:
    own = information[live][:, live]
    root = inverse_root(own + np.diag(penalty[live] + 1e-9 * np.diag(own)))
    return root.T @ root


def second_order(x: np.ndarray, leading: int, most: int) -> Features:
    """Linear terms and, block by block while there is room for `most`, bends and products.

    Products with the `leading` inputs, which stand for the level and the action, come before the others.
    """
    base = linear(x)
    width = x.shape[1]
    inputs = base.terms[1:, 0].tolist()
    graded = [i for i in inputs if not np.isin(x[:, i - 1], (x[:, i - 1].min(), x[:, i - 1].max())).all()]
    pairs = list(itertools.combinations(inputs, 2))
    terms = [(0, 0), *((0, i) for i in inputs)]
    for block in (
        [(first, width + i) for i in graded for first in (0, width + i)] + [(i, i) for i in graded],
        [pair for pair in pairs if pair[0] <= leading],
        [(i, width + j) for i in inputs if i <= leading for j in graded],
        [pair for pair in pairs if pair[0] > leading],
    ):
        terms += block if len(terms) + len(block) <= most else []
    return base.replace(terms=np.array(terms, np.int32))


def first_order(features: Features) -> np.ndarray:
    """(F,) true for the constant and the inputs themselves."""
    terms = features.terms
    plain = ((terms > 0).sum(axis=1) <= 1) & (terms.max(axis=1) <= len(features.mean))
    return np.append(plain, np.zeros(len(features.layers[-1][1]) if features.layers else 0, bool))


def pruned(features: Features, weights: np.ndarray) -> tuple[Features, np.ndarray]:
    """Without the products whose (B, F, outputs) weights are all 0."""
    kept = np.asarray(weights.any(axis=(0, 2)))
    kept[0] = True
    kept[len(features.terms) :] = True
    return features.replace(terms=features.terms[kept[: len(features.terms)]]), weights[:, kept]
