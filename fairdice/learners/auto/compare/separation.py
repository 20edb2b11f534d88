"""Which logs of continuous actions can compare candidates, and whether each step is a decision by itself."""

import numpy as np
from scipy import special

from fairdice.config.auto import AutoConfig
from fairdice.data.dataset import Dataset
from fairdice.data.store import Store
from fairdice.learners.auto.compare.control import (
    SPANNED_STEPS,
    Predictable,
    how_predictable,
    moves_smoothly,
    nearly_linear,
)
from fairdice.maths.arrays import cell_means
from fairdice.maths.f_tests import adds_nothing
from fairdice.models.directions import along_directions
from fairdice.models.features import linear

_FEW_DOSES = 3
_MOST_DOSES = 10
_MOST_ROWS = 100_000
_MOST_DIRECTIONS = 50


def one_dose(store: Store, config: AutoConfig) -> bool:
    """Whether there is one continuous action, and each step is a decision by itself.

    A run with no updates and no regimens, such as a fold of one that passed this test, has no other route. So it
    takes twice the evidence to turn it away.
    """
    if store.task.actions.size > 1:
        return False
    alone = config.total_train_steps == 0 and not in_regimens(store, config)
    return separate_decisions(store.to_dataset(), config.separation_z * (1 + alone))


def in_regimens(store: Store, config: AutoConfig) -> bool:
    """Whether its continuous actions are few enough to cluster, and the log is not one of a robot.

    Smooth control is that, unless rollouts can judge and some candidate can look far enough ahead: with one action, in
    short episodes, or in a nearly linear plant. Only such a plant may have many actions over many steps, or noisy
    rewards. A run with no updates has no other route.
    """
    count = store.task.actions.size
    if config.regimens == 0 or count > _MOST_DOSES:
        return False
    if config.regimens and config.total_train_steps == 0:
        return True
    data = store.to_dataset()
    many = count > _FEW_DOSES and store.mean_length >= config.min_control_steps
    if many and not nearly_linear(data):
        return False
    if not moves_smoothly(data, config):
        return True
    plant = many or nearly_linear(data)
    if not (plant or count == 1 or data.lengths.max() <= SPANNED_STEPS):
        return False
    least = Predictable.PARTLY if plant and not _own_levels(data) else Predictable.USUALLY
    return config.total_train_steps == 0 or how_predictable(store, data, config, least) != Predictable.POORLY


def _own_levels(data: Dataset) -> bool:
    """Whether the actions differ more between episodes than within them. Selection then has something to pick."""
    actions = linear(data.actions).standardise(data.actions.astype(np.float64))
    return bool(2 * cell_means(data.episode_of, actions).var(axis=0).sum() > actions.var(axis=0).sum())


def separate_decisions(data: Dataset, z: float) -> bool:
    """Whether a step foretells nothing of what follows it, by `z` standard errors. The action is continuous.

    It is not enough that the action shows no effect. One too small to show could build up in a state that lasts, so
    each entry of the state must be drawn anew at every step, or never change.
    """
    if data.lengths.max() == 1:
        return bool(data.terminals.all())
    rows = np.arange(min(len(data), _MOST_ROWS))
    last = data.last_rows[data.episode_of[rows]]
    going = rows[rows < last]
    x = data.observations
    moves = (x[going] != x[going + 1]).any(axis=0)
    fixed = _directions(x[rows][:, ~moves])
    moving = _directions(x[rows][:, moves])
    action = linear(data.actions[rows]).standardise(data.actions[rows].astype(np.float64))
    known = np.hstack([np.ones((len(rows), 1)), fixed])
    step = np.hstack([action, action**2, moving, action * moving, action * fixed])
    rewards = data.rewards - data.rewards.mean(axis=0, dtype=np.float64)
    totals = rewards.cumsum(axis=0)
    later = totals[last[going]] - totals[going]
    follows = np.hstack([x[going + 1][:, moves], rewards[going + 1], later])
    chances = np.append(
        adds_nothing(known[going], step[going], follows), adds_nothing(known, step, 1.0 * data.terminals[rows, None])
    )
    return bool(chances.min() * len(chances) > special.ndtr(-z))  # Bonferroni's correction


def _directions(x: np.ndarray) -> np.ndarray:
    return along_directions(x.astype(np.float64), _MOST_DIRECTIONS)
