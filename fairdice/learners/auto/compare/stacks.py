"""Models of effects from a constant to boosted trees, and their best mean: stacked regressions (Breiman, 1996)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.effects import Effects, Masked, Stack
from fairdice.config.auto import AutoConfig
from fairdice.learners.auto.compare.problem import MOST_FITTED_ROWS, Problem
from fairdice.learners.auto.compare.residuals import Residuals
from fairdice.maths.intervals import by_unit, standard_error
from fairdice.models.boosting import Boosting, boosted_slopes
from fairdice.models.fitting import HELD_SHARE, fold_positions
from fairdice.models.stacking import closest_weights
from fairdice.models.trees import Trees

CONSTANT = "constant rule"
STACK = "stacked effects"


class EffectModels(NamedTuple):
    models: dict[str, Effects]
    """By name, the simplest first. They can be read, so each is a candidate."""
    members: dict[str, Effects]
    """Those that join the stack, and are candidates only where there is none."""
    rows: np.ndarray
    """Of the problem's `log`, that they were fitted to."""
    confirmed: str | None = None
    """The constant rule or the stack, if it predicts the effects in held-out steps."""
    doubt: Effects | None = None
    """How much less sure the effects of rare actions are."""
    mask: Trees | None = None
    """The `group_mask`, for the stack."""

    def candidates(self) -> dict[str, Effects]:
        """Each less the `doubt`, so that a rare action must lead by that much: pessimism (Jin et al., 2021)."""
        every = self.models | self.members
        if self.doubt is not None:
            every = {name: Stack((model, self.doubt), np.array([1.0, -1.0])) for name, model in every.items()}
        return every if self.mask is None else every | {STACK: Masked(every[STACK], self.mask)}


def boosting(config: AutoConfig) -> Boosting:
    return Boosting(config.boosting_rate, config.boosting_leaves, config.boosting_rounds, config.min_leaf_rows)


def boosted_effects(problem: Problem, rows: np.ndarray, y: np.ndarray, multipliers: np.ndarray) -> Trees:
    """With a head for each of the (n, M) `multipliers`, from (n, K) `y` at some `rows` of the problem's `log`."""
    held = fold_positions(problem.persons[rows], problem.seed) < HELD_SHARE
    bins = problem.binned.bins[:, rows]
    trees, values = boosted_slopes(bins, y * problem.stakes, multipliers, held, boosting(problem.config))
    return problem.binned.as_arrays(trees, [own / problem.stakes for own in values])


def stacked(
    problem: Problem, fits: Sequence[EffectModels], folds: np.ndarray, residuals: Residuals
) -> list[EffectModels]:
    """The `fits` without each of the (E,) `folds`, and then the whole log's, each with its stack.

    Squared errors weigh models with less noise than their policies' values do (Han and Wu, 2022). Each outcome has its
    own weights, and no fold weighs the stack that it is to judge.

    Max-min cannot see that a simpler model serves only the worst-off. So under it the stack runs alone.
    """
    each = [fit.models | fit.members for fit in fits]
    names = [name for name in each[0] if all(name in own for own in each)]
    held = [problem.shuffled_rows(folds == fold)[: MOST_FITTED_ROWS // len(fits)] for fold in range(len(fits) - 1)]
    rows = np.concatenate(held)
    fold_of = np.repeat(np.arange(len(held)), list(map(len, held)))
    parts = [[residuals.explained(each[fold][name], own) for name in names] for fold, own in enumerate(held)]
    explained = np.hstack(parts)  # (models, n, K)
    errors = ((explained - residuals.left[rows]) / residuals.noise[rows]).T
    weights = np.array([[closest_weights(own[fold_of != fold]) for own in errors] for fold in range(len(fits))])
    by_stack = np.einsum("nkm,mnk->nk", weights[fold_of], explained)
    mask = problem.group_mask

    def with_stack(fold: int, fit: EffectModels) -> EffectModels:
        used = np.flatnonzero(weights[fold].any(axis=0))
        stack = Stack(tuple(each[fold][names[place]] for place in used), weights[fold].T[used])
        others = fold_of != fold
        confirmed = _confirmed(problem, residuals, rows[others], explained[0, others], by_stack[others])
        models = fit.models
        if problem.blind_to_some:
            models = {}
            confirmed = confirmed and STACK
        return fit._replace(models=models | {STACK: stack}, members={}, confirmed=confirmed, mask=mask)

    return [with_stack(fold, fit) for fold, fit in enumerate(fits)]


def _confirmed(
    problem: Problem, residuals: Residuals, rows: np.ndarray, by_constant: np.ndarray, by_stack: np.ndarray
) -> str | None:
    """From what each explained at held-out `rows`. The stack must also predict what the constant rule leaves.

    That asks only whether predicted effects go with the outcomes, and weighs each row by its precision. So it needs far
    fewer rows than a policy's value does. Under max-min, every group's rows still speak for a model.
    """
    gradient = problem.welfare.gradient(problem.logged)
    if problem.blind_to_some and problem.store.task.compared_groups:
        gradient = problem.mu * (np.arange(len(gradient)) < len(gradient) - len(problem.limits))
    left = residuals.left[rows]
    noise = residuals.noise[rows] * np.abs(residuals.scaled[rows]).mean(axis=0)
    precision = 1 / (noise**2 @ gradient**2 + 1e-100)
    persons = np.unique(problem.persons[rows], return_inverse=True)[1]

    def goes_with(predicted: np.ndarray, seen: np.ndarray) -> bool:
        x, y = np.sqrt(precision) * (np.array([predicted, seen]) @ gradient)
        products = by_unit((x * y)[:, None], persons)
        usual = np.sqrt(np.mean(x**2) * np.mean(y**2) / len(x))  # few rows that lack a rare event show no noise
        return bool((x * y).mean() > problem.config.gain_z * max(standard_error(products)[0], usual))

    if goes_with(by_stack, left) and goes_with(by_stack - by_constant, left - by_constant):
        return STACK
    return CONSTANT if goes_with(by_constant, left) else None
