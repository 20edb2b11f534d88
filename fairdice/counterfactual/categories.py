"""Fitting a `Category`: ordinal or multinomial logistic regression, whichever predicts held-out individuals better."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from fairdice.counterfactual.columns import cells_of
from fairdice.counterfactual.likelihood import Block, Family, Fit, Slopes, first_order, maximise, pruned, second_order
from fairdice.counterfactual.mechanisms import Category, Predictor
from fairdice.maths.arrays import one_hot
from fairdice.models.features import Features, linear
from fairdice.models.fitting import HELD_SHARE, fold_positions, one_standard_error

_MOST_TERMS = 100
_MOST_WEIGHTS = 300
_MOST_GRADES = 8  # that get weights of their own
_ROWS_PER_WEIGHT = 10
_DOUBT = 4.0
_FAR = 30.0
_CLEARLY = 3.0  # standard errors


def _cumulative(cell: np.ndarray, count: int) -> Family:
    """In a shift, the threshold above each row's cell and the one below."""

    def ends(predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        upper = np.where(cell == count - 1, _FAR, predictors[:, 0] + predictors[:, 1])
        lower = np.where(cell == 0, -_FAR, predictors[:, 0] + predictors[:, 2])
        return expit(upper), expit(lower)

    def log_likelihood(predictors: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.subtract(*ends(predictors)), 1e-300))

    def slopes(predictors: np.ndarray) -> Slopes:
        upper, lower = ends(predictors)
        chance = np.maximum(upper - lower, 1e-12)
        above = upper * (1 - upper)
        below = lower * (1 - lower)
        both = above * below / chance**2
        table = {(0, 0): above + below, (0, 1): above, (0, 2): below}
        table |= {(1, 1): above + both, (1, 2): -both, (2, 2): below + both}
        return Slopes(np.column_stack([1 - upper - lower, above / chance, -below / chance]), lambda a, b: table[a, b])

    return Family(log_likelihood, slopes)


def _multinomial(member: np.ndarray) -> Family:
    """In the logit of each cell."""

    def slopes(logits: np.ndarray) -> Slopes:
        chances = softmax(logits, axis=1)
        return Slopes(member - chances, lambda a, b: chances[:, a] * ((a == b) - chances[:, b]))

    return Family(lambda logits: (member * log_softmax(logits, axis=1)).sum(axis=1), slopes)


def _poisson(counts: np.ndarray) -> Family:
    def slopes(logits: np.ndarray) -> Slopes:
        rate = np.exp(logits)
        return Slopes(counts[:, None] - rate, lambda a, b: rate[:, 0])

    return Family(lambda logits: counts * logits[:, 0] - np.exp(np.minimum(logits[:, 0], _FAR)), slopes)


class _Candidate(NamedTuple):
    features: Features
    cumulative: bool


class CategoryDesign:
    """One column's rows: (N, D) inputs, of which the first `leading` are the level and the action, and its values."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        person: np.ndarray,
        leading: int,
        seed: int,
        earlier: tuple[int, ...] = (),
        learned: Sequence[Features] = (),
    ) -> None:
        """`learned` features have seen the held-out individuals, so they must win clearly."""
        self._x = x
        self._earlier = earlier
        self._values, self._borders = cells_of(y)
        count = len(self._values)
        graded = y.shape[1] == 1 or count <= 2
        self._cell = np.searchsorted(self._borders, y[:, 0]) if y.shape[1] == 1 else (y @ self._values.T).argmax(axis=1)
        links = [True] * graded + [False] * (count > 2 and (not graded or count <= _MOST_GRADES))
        candidates = []
        for cumulative in links:
            weights = min(_MOST_WEIGHTS, len(x) // _ROWS_PER_WEIGHT)
            richer = second_order(x, leading, min(_MOST_TERMS, weights if cumulative else weights // count))
            candidates += [_Candidate(linear(x), cumulative)]
            candidates += [_Candidate(richer, cumulative)] * (not first_order(richer).all())
        simple = len(candidates)
        candidates += [_Candidate(features, links[-1]) for features in learned]
        held = fold_positions(person, seed) < HELD_SHARE
        best = 0
        self.in_order = graded
        """False if the values have no order, or if the log clearly contradicts it."""
        if len(candidates) > 1 and not held.all() and count > 1:
            fits = [self._maximise(candidate, 1.0 * ~held, None) for candidate in candidates]
            losses = -np.maximum([fit.log_likelihood[held] for fit in fits], -_FAR / 3)
            best = one_standard_error(losses[:simple], person[held])
            for other in range(simple, len(candidates)):
                best = [best, other][one_standard_error(losses[[best, other]], person[held], _CLEARLY)]
            if graded and not candidates[best].cumulative:
                rival = min((i for i in range(simple) if candidates[i].cumulative), key=lambda i: losses[i].sum())
                self.in_order = not one_standard_error(losses[[rival, best]], person[held], _CLEARLY)
        self._chosen = candidates[best]

    def _maximise(self, candidate: _Candidate, weight: np.ndarray, reweightings: np.ndarray | None) -> Fit:
        """Weights are laid out as (cells, F) or, if cumulative, as the thresholds and then F - 1 slopes."""
        terms = candidate.features(self._x)
        width = terms.shape[1]
        count = len(self._values)
        member = one_hot(self._cell, count)
        shares = (weight @ member + 0.5) / (weight.sum() + count / 2)
        doubt = np.where(first_order(candidate.features), 0, _DOUBT)
        if candidate.cumulative:
            thresholds = np.arange(count - 1)
            blocks = [Block(terms[:, 1:], count - 1 + np.arange(width - 1))]
            blocks += [Block(member[:, :-1], thresholds), Block(member[:, 1:], thresholds)]
            start = np.append(logit(shares.cumsum()[:-1]), np.zeros(width - 1))
            doubt = np.append(np.zeros(count - 1), doubt[1:])
            return maximise(_cumulative(self._cell, count), blocks, start, doubt, weight, reweightings)
        starts = np.outer(np.log(shares), np.arange(width) == 0)
        if count * width <= _MOST_WEIGHTS and count <= 2 * _MOST_GRADES:
            blocks = [Block(terms, cell * width + np.arange(width)) for cell in range(count)]
            return maximise(_multinomial(member), blocks, starts.ravel(), np.tile(doubt, count), weight, reweightings)
        # Among many cells, each one's count is nearly an independent Poisson's (Taddy, 2015).
        fits = [
            maximise(_poisson(own), [Block(terms, np.arange(width))], start, doubt, weight, reweightings)
            for own, start in zip(member.T, starts, strict=True)
        ]
        weights = np.stack([fit.weights for fit in fits])
        draws = np.hstack([fit.draws for fit in fits])
        return Fit(weights.ravel(), draws, _multinomial(member).log_likelihood(terms @ weights.T))

    def fit(self, weight: np.ndarray, reweightings: np.ndarray | None, ordered: bool) -> Category:
        features, cumulative = self._chosen
        count = len(self._values)
        if count == 1:
            cumulative = False
            weights = np.zeros((1 if reweightings is None else len(reweightings), len(features.terms), 1))
        elif cumulative:
            draws = self._maximise(self._chosen, weight, reweightings).draws
            slopes = np.repeat(draws[:, count - 1 :, None], count - 1, axis=2)
            weights = np.concatenate([np.sort(draws[:, None, : count - 1], axis=2), slopes], axis=1)
        else:
            draws = self._maximise(self._chosen, weight, reweightings).draws
            weights = draws.reshape(len(draws), count, -1).swapaxes(1, 2)
        logits = Predictor(*pruned(features, weights))
        return Category(logits, self._values, self._borders, cumulative, ordered or count <= 2, self._earlier)
