"""Models of effects from a constant to boosted trees, and their best mean: stacked regressions (Breiman, 1996)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.rules import Effects, Stack
from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.compare.problem import Problem
from fairdice.models.boosting import Boosting
from fairdice.models.stacking import closest_weights

MOST_ROWS = 30_000
_ONLY_STACKED = ("linear effects", "additive effects", "additive effects at once", "boosted trees")


class EffectModels(NamedTuple):
    models: dict[str, Effects]
    """By name, the simplest first."""
    rows: np.ndarray
    """Of the problem's `log`, that they were fitted to."""


def boosting(config: AutoConfig) -> Boosting:
    return Boosting(config.boosting_rate, config.boosting_leaves, config.boosting_rounds, config.min_leaf_rows)


def stacked(
    problem: Problem,
    fits: Sequence[EffectModels],
    folds: np.ndarray,
    misses: Callable[[Effects, np.ndarray], np.ndarray],
) -> list[EffectModels]:
    """The `fits` without each of the (E,) `folds`, and then the whole log's, with the flexible models as one stack.

    `misses` gives a model's (n, ..., K) errors at some rows. Their squares weigh models with less noise than their
    policies' values do (Han and Wu, 2022). No fold weighs the stack that it is to judge. The small trees also stay by
    themselves, since they can be read.
    """
    names = [name for name in fits[0].models if all(name in own.models for own in fits)]
    if len(names) == 1:
        return list(fits)
    errors = {}
    for fold, fit in enumerate(fits[:-1]):
        rows = problem.shuffled_rows(folds == fold)[: MOST_ROWS // len(fits)]
        errors[fold] = np.column_stack([(misses(fit.models[name], rows) * problem.stakes).ravel() for name in names])

    def with_stack(fold: int, fit: EffectModels) -> EffectModels:
        weights = closest_weights(np.vstack([own for other, own in errors.items() if other != fold]))
        members = tuple(fit.models[names[place]] for place in np.flatnonzero(weights))
        simple = {name: fit.models[name] for name in names if name not in _ONLY_STACKED}
        return fit._replace(models=simple | {"stacked effects": Stack(members, weights[weights > 0])})

    return [with_stack(fold, fit) for fold, fit in enumerate(fits)]
