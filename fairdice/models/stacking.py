"""Cross-fitted predictions from a weighted mean of models: the super learner (van der Laan et al., 2007).

Each row is predicted by models that saw nobody of its fold, so its own luck is not in its prediction
(Chernozhukov et al., 2018).
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from fairdice.base.progress import tracked
from fairdice.maths.arrays import one_hot
from fairdice.models.candidates import MODELS, Mean, Model, Predictor
from fairdice.models.derived import Deriving
from fairdice.models.fitting import Rows, fold_positions

_FOLDS = 5
_NO_FOLD = -1
_WEIGHING_ROWS = 500  # the fewest whose predictions weigh the models
_MIXING_ROUNDS = 100
_EXACT = 1e-9


class Fold(NamedTuple):
    held: np.ndarray
    """(N,) marks the rows that it predicts."""
    fitted: np.ndarray
    """(N,) marks those that it learned from."""
    inputs: np.ndarray
    """(N, D + P) with the derived ones."""
    predict: Predictor
    """From such inputs."""


class CrossFit:
    """The mean of `rows.y` given the inputs and the head, learned from the rows that are `seen`.

    The models also get any inputs that those rows suggest. If only some rows are `wanted`, fewer folds are fitted, and
    the others' predictions may be NaN.
    """

    def __init__(self, rows: Rows, seed: int, seen: np.ndarray | None = None, wanted: np.ndarray | None = None) -> None:
        self.rows = rows
        self._fold = _folds(rows.person, seed, np.ones(len(rows.x), bool) if wanted is None else wanted)
        self._seen = seen = np.ones(len(rows.x), bool) if seen is None else seen
        known = rows.select(seen)
        checked = seen & (self._fold != _NO_FOLD)
        folds = np.setdiff1d(self._fold, _NO_FOLD).tolist()
        deriving = Deriving(known, seed)
        self._derived = {fold: deriving.among(self._fold[seen] != fold) for fold in folds}
        fits = []
        predicted: list[np.ndarray] = []
        for name, model in (entry for entry in MODELS.items() if entry[1].suits(known)):
            fits.append({fold: self._fit(model, seen, fold, seed) for fold in tracked(f"{name} model", folds)})
            predicted.append(self._predict(fits[-1], rows.x, rows.head))
            if np.abs(predicted[-1] - rows.y)[checked].max() <= _EXACT * np.abs(known.y).max():
                break
        mix = _likeliest_mix if rows.labelled else _closest_mix
        weights = mix(np.array(predicted)[:, checked], rows.y[checked])
        self.fitted: np.ndarray = np.sum(weights[:, None] * predicted, axis=0)
        """(N, outputs) at each row's own head."""
        self._stacks = {fold: _weighted(weights, [own[fold] for own in fits]) for fold in folds}

    def _fit(self, model: Model, seen: np.ndarray, fold: int, seed: int) -> Predictor:
        others = seen & (self._fold != fold)
        if not others.any():
            return Mean().fit(self.rows.select(seen), seed)
        rows = self.rows.select(others)
        derived = self._derived[fold]
        return model.fit(rows._replace(x=np.hstack([rows.x, derived.own])), seed)

    def _predict(self, fits: Mapping[int, Predictor], x: np.ndarray, head: np.ndarray) -> np.ndarray:
        found = np.full(self.rows.y.shape, np.nan)
        for fold, predictor in fits.items():
            own = self._fold == fold
            found[own] = predictor(self._derived[fold].joined(x[own]), head[own])
        return found

    def at(self, head: int = 0, x: np.ndarray | None = None) -> np.ndarray:
        """(N, outputs), had every row this head and, if they are given, these inputs."""
        return self._predict(self._stacks, self.rows.x if x is None else x, np.full(len(self._fold), head))

    def folds(self) -> Iterator[Fold]:
        for number, stack in self._stacks.items():
            held = self._fold == number
            yield Fold(held, self._seen & ~held, self._derived[number].joined(self.rows.x), stack)


def _weighted(weights: np.ndarray, members: Sequence[Predictor]) -> Predictor:
    used = [(own, member) for own, member in zip(weights, members, strict=True) if own.any()]
    return lambda x, head: np.sum([own * member(x, head) for own, member in used], axis=0)


def _folds(person: np.ndarray, seed: int, wanted: np.ndarray) -> np.ndarray:
    """(N,) folds of about a fifth of the people. They hold the `wanted` rows, and enough to weigh the models."""
    lots = fold_positions(person, seed) - np.isin(person, person[wanted])
    rank = np.unique(lots, return_inverse=True)[1]
    covered = max(rank[wanted].max(), np.sort(rank)[:_WEIGHING_ROWS][-1]) + 1
    count = max(1, round(_FOLDS * covered / (rank.max() + 1)))
    return np.where(rank < covered, rank * count // covered, _NO_FOLD)


def _closest_mix(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(models, outputs) weights, from (models, N, outputs) predictions."""
    return np.transpose([closest_weights(errors) for errors in np.transpose(predicted - y, (2, 1, 0))])


def closest_weights(errors: np.ndarray) -> np.ndarray:
    """(models,) the weights of the mean of models with these (N, models) errors that errs least (Breiman, 1996)."""
    errors = errors / (np.linalg.norm(errors, axis=0).max() + 1e-300)
    # The least of |errors w|^2 + (sum w - 1)^2 is a multiple of the least under sum w = 1.
    weights = optimize.nnls(np.vstack([errors, np.ones(errors.shape[1])]), np.append(np.zeros(len(errors)), 1))[0]
    return weights / weights.sum()


def _likeliest_mix(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(models, 1) the weights under which the one-hot `y` is likeliest, by expectation maximisation."""
    chances = np.sum(predicted * y, axis=2) + 1e-12
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(_MIXING_ROUNDS):
        weights *= np.mean(chances / (weights @ chances), axis=1)
    return weights[:, None]


def label_chances(x: np.ndarray, label: np.ndarray, count: int, person: np.ndarray, seed: int) -> np.ndarray:
    """(N, count) cross-fitted chances of each label given `x`.

    None is so small that its one row would move a weighted mean by more than its standard error.
    """
    rows = Rows(x, np.zeros(len(x), int), 1, one_hot(label, count), person, labelled=True)
    return np.maximum(CrossFit(rows, seed).fitted, 1 / (count * np.sqrt(len(x))))


def calibrated(chances: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """(N,) how often the event happened among rows of like chance. A model ranks rows better than it tells 0 from 5%.

    That is isotonic calibration (Zadrozny and Elkan, 2002). Its lowest block never holds an event, however few rows it
    has. So each block also counts one event at the model's own rate, and a rare event is not taken to be impossible.
    """
    _, rank, counts = np.unique(chances, return_inverse=True, return_counts=True)
    rates = optimize.isotonic_regression(np.bincount(rank, happened) / counts, weights=counts).x
    block = np.unique(rates, return_inverse=True)[1][rank]
    expected = np.bincount(block, chances)
    return (expected / np.bincount(block) * (np.bincount(block, happened) + 1) / (expected + 1))[block]
