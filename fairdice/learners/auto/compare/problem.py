"""What every candidate learns from, and what it returns."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairdice.actors.rules import Rule
from fairdice.config.auto import AutoConfig
from fairdice.data.dataset import Dataset, rows_of
from fairdice.data.goal import Limit
from fairdice.data.store import Store
from fairdice.learners.shared.welfares import in_returns
from fairdice.maths.arrays import distinct_rows, recur
from fairdice.maths.intervals import by_unit, effective_size, standard_error
from fairdice.models.decision_trees import Binned
from fairdice.models.fitting import distilled, fit_classifier
from fairdice.models.support import action_probabilities, restricted
from fairdice.ope.log import Log
from fairdice.welfare.welfare import Welfare

_THRESHOLDS = 127


class Fitted(NamedTuple):
    rule: Rule
    probabilities: np.ndarray
    """(R, A) at each state of the log's timeline."""
    promised: np.ndarray
    """(K,) its returns, by its own model."""
    mu: np.ndarray
    beta: float | None = None


Solver = Callable[[Welfare], Fitted]
"""A fitted model, which gives the best policy under any welfare."""


class Problem:
    """A log of E episodes. Its `log` has N steps, and R states with the final ones."""

    def __init__(self, store: Store, config: AutoConfig, seed: int) -> None:
        self.store = store
        self.config = config
        self.seed = seed
        self.data = store.to_dataset()
        """On the learner's scales."""
        self.welfare = in_returns(store, config)
        self.logged = self.data.returns().mean(axis=0)
        self.welfare = self.welfare.beside_log(self.logged)
        self.mu = self.welfare.stakes(self.logged)
        """What each objective and constraint may turn out to be worth."""
        self.limits = store.goal.limits if store.goal else ()
        self.aim = _with_margins(self.welfare, self.limits, self.data, config.floor_margin)
        """What the candidates are solved for."""
        self.one_step = bool(self.data.terminals.all())
        allowed = None if store.allowed is None else np.asarray(store.allowed)
        self.log = Log(self.data, np.ones(self.data.episodes, bool), seed, allowed=allowed)
        """As the estimators see it. Of a very large log, that is a part."""
        self.states = self.log.line.states
        """(R, D) what a policy sees, which leaves out the person's group."""
        self.x = self.states[self.log.line.steps]
        steps = self.log.data
        self.persons = steps.units[steps.episode_of]
        self.behaviour = (
            fit_classifier(self.x, steps.actions, steps.task.actions.size, self.persons, seed, paced=True)
            if self.finite
            else distilled(self.x, self.log.calibrated_behaviour, self.persons, seed)
        )
        self.chances = action_probabilities(self.behaviour, self.states)
        """(R, A) the behaviour policy's."""
        self.rows = rows_of(self.data.episode_starts, self.log.kept)
        """(N,) where the `log`'s steps stand in `data`."""
        self.places = self.log.places_in(self.data)

    @functools.cached_property
    def allowed(self) -> np.ndarray | None:
        """(R, A)."""
        return None if self.store.allowed is None else np.asarray(self.store.allowed)[self.places]

    @functools.cached_property
    def binned(self) -> Binned:
        """`x`, for trees."""
        return Binned(self.x.astype(np.float32), np.zeros(self.x.shape[1]), _THRESHOLDS)

    @functools.cached_property
    def state_of(self) -> np.ndarray:
        """A number for each stored observation, the same for equal ones."""
        return distinct_rows(np.concatenate([self.data.observations, self.data.extra_observations]))

    @functools.cached_property
    def finite(self) -> bool:
        return recur(self.state_of[: len(self.data)])

    @functools.cached_property
    def counted_propensities(self) -> np.ndarray:
        """For each row of `data`: known, or else the action's share among rows of the same state and group."""
        data = self.data
        if data.propensities is not None:
            return data.propensities
        groups = [] if data.groups is None else [data.groups[data.episode_of]]
        situation = distinct_rows(np.column_stack([self.state_of[: len(data)], *groups]))
        cell = distinct_rows(np.column_stack([situation, data.actions]))
        return np.bincount(cell)[cell] / np.bincount(situation)[situation]

    def effective_share(self, probabilities: np.ndarray) -> float:
        """Of the weights pi / b at the logged actions."""
        log = self.log
        propensities = self.counted_propensities[self.rows] if self.finite else log.propensities
        return float(effective_size(probabilities[log.line.steps, log.data.actions] / propensities)) / len(propensities)

    def probabilities(self, rule: Rule) -> np.ndarray:
        """(R, A)."""
        return restricted(rule(self.states, self.chances, self.allowed), self.allowed)


def _with_margins(welfare: Welfare, limits: Sequence[Limit], data: Dataset, errors: float) -> Welfare:
    """`welfare`, with each floor and cap tightened by so many standard `errors` of the log's own mean.

    No policy's return is known better than that, and one that aims at the bound itself misses it half of the time. A
    budget's costs are known, and a floor at the log's own level moves with that mean.
    """
    bounded = [limit.action is None and not limit.at_log for limit in limits]
    if not any(bounded):
        return welfare
    margins = errors * standard_error(by_unit(data.returns(), data.units))
    margins *= np.append(np.zeros(len(margins) - len(limits)), bounded)
    return welfare.replace(reference=welfare.reference + margins / welfare.unit)
