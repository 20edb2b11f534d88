"""A model of the logged doses that a policy can hold. Held-out people weigh its parts, since one's rows are alike."""

from typing import NamedTuple

import numpy as np

from fairdice.actors.effects import Effects, Stack
from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.compare.problem import THRESHOLDS
from fairdice.learners.auto.compare.stacks import boosting
from fairdice.maths.arrays import one_hot
from fairdice.models.additive import additive_regressor
from fairdice.models.boosting import boosted
from fairdice.models.decision_trees import Binned
from fairdice.models.features import Regressor, linear
from fairdice.models.fitting import HELD_SHARE, Rows, fold_positions
from fairdice.models.screening import screening_ranks, shrunken
from fairdice.models.stacking import closest_weights

_FITTED_ROWS = 10_000
_MEMBERS = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 1]])
"""Which of the last four `_parts` each member of the stack adds to the first."""


class MeanDoses(NamedTuple):
    model: Effects
    fitted: np.ndarray
    """(N, A) at each row's own head, from fits that saw nothing of that person."""


def mean_doses(rows: Rows, config: AutoConfig, seed: int) -> MeanDoses:
    """For shuffled `rows`."""
    fold = (fold_positions(rows.person, seed) * config.choice_folds).astype(int)
    each = np.empty((1 + _MEMBERS.shape[1], *rows.y.shape))
    for number in np.unique(fold):
        own = fold == number
        for found, part in zip(each, _parts(rows.select(~own), config, seed), strict=True):
            heads = part.every_head(rows.x[own])  # one that all share, or one for each
            found[own] = heads[np.arange(len(heads)), rows.head[own] % heads.shape[1]]
    errors = np.tensordot(_MEMBERS, each[1:], 1) + each[0] - rows.y
    weights = np.column_stack([np.append(1, closest_weights(own) @ _MEMBERS) for own in errors.T])
    parts = tuple(part for part, kept in zip(_parts(rows, config, seed), weights, strict=True) if kept.any())
    return MeanDoses(Stack(parts, weights[weights.any(axis=1)]), np.sum(weights[:, None] * each, axis=0))


def _parts(rows: Rows, config: AutoConfig, seed: int) -> list[Effects]:
    """Each head's mean. Then, for what that leaves: slopes, an additive model, trees, and trees after the additive."""
    rows = rows.select(np.arange(len(rows.x)) < _FITTED_ROWS)
    x = rows.x
    heads = one_hot(rows.head, rows.heads)
    means = heads.T @ rows.y / np.maximum(heads.sum(axis=0), 1)[:, None]
    left = rows.y - means[rows.head]
    smooth = additive_regressor(x, left, heads)
    binned = Binned(x.astype(np.float32), np.zeros(x.shape[1]), THRESHOLDS)
    held = fold_positions(rows.person, seed) < HELD_SHARE

    def trees(y: np.ndarray) -> Effects:
        grown, values = boosted(binned.bins, y, held, boosting(config))
        return binned.as_arrays(grown, [own[:, None] for own in values])

    slopes = shrunken(linear(x, screening_ranks(x, left) < config.max_features), x, left[:, None])
    return [
        Regressor(linear(x, False), means[:, None]),
        slopes,
        smooth,
        trees(left),
        trees(left - smooth(x, rows.head)),
    ]
