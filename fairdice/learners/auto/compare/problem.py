"""What every candidate learns from, and what it returns."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from fairdice.actors.actor import Actor
from fairdice.config.auto import AutoConfig
from fairdice.data.dataset import Dataset, rows_of
from fairdice.data.goal import Limit
from fairdice.data.store import Store
from fairdice.learners.auto.compare.groups import group_mask
from fairdice.learners.shared.welfares import in_returns
from fairdice.maths.intervals import by_unit, standard_error
from fairdice.models.decision_trees import Binned
from fairdice.models.trees import Trees
from fairdice.ope.log import MOST_ROWS, Log, Part
from fairdice.ope.uncertainty import MOST_UNSUPPORTED
from fairdice.welfare.welfare import Welfare

THRESHOLDS = 127
MOST_FITTED_ROWS = 30_000
UNFINISHED = 0.1
"""The share of episodes that may reach the longest step by chance."""
TABLE_SPANS = 5  # how far a table of states plans ahead, in lengths of the longest episode


class Fitted(NamedTuple):
    actor: Actor
    decisions: np.ndarray
    """At each state of the log's timeline: (R, A) probabilities, or (R, 1) doses."""
    promised: np.ndarray
    """(K,) its returns, by its own model."""
    mu: np.ndarray
    beta: float | None = None


Solver = Callable[[Welfare], Fitted]
"""A fitted model, which gives the best policy under any welfare."""
Exposure = Callable[[np.ndarray | None, Part], np.ndarray]
"""From a policy's decisions, or None for the log, to the (E, K) noise that its scores of some episodes must have."""


class Problem(abc.ABC):
    """A log of E episodes. Its `log` has N steps, and R states with the final ones."""

    def __init__(self, store: Store, config: AutoConfig, seed: int) -> None:
        self.store = store
        self.acted = store
        """With the actions as the world took them, where the `store` has their regimens."""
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
        self.log = Log(self.data, np.ones(self.data.episodes, bool), seed, allowed=allowed, most_rows=MOST_ROWS)
        """As the estimators see it. Of a very large log, that is a part."""
        self.states = self.log.line.states
        """(R, D) what a policy sees, which leaves out the person's group."""
        self.x = self.states[self.log.line.steps]
        steps = self.log.data
        self.persons = steps.units[steps.episode_of]
        self.rows = rows_of(self.data.episode_starts, self.log.kept)
        """(N,) where the `log`'s steps stand in `data`."""
        self.untamed: Self | None = None
        """The problem with the outcomes as they were logged, if this one lacks their tails."""

    @property
    def recorded(self) -> Self:
        """The one that gives the verdicts."""
        return self.untamed or self

    @property
    @abc.abstractmethod
    def clone(self) -> Fitted:
        """What stands for the logged practice."""

    @property
    @abc.abstractmethod
    def surprises(self) -> np.ndarray:
        """(N, M) what each action was, less what was to be expected."""

    @property
    def separate(self) -> bool:
        """Whether each step is a decision by itself."""
        return self.one_step

    @property
    def projected(self) -> bool:
        """Whether a policy's score rests on a projection of the chain of states."""
        return False

    @property
    def looks_past_cuts(self) -> bool:
        """Whether candidates are also paid for what would follow, had an episode not been cut off."""
        return False

    def in_doubt(self, decisions: np.ndarray) -> bool:
        """Whether this policy's lead may be nothing but that projection's error."""
        return False

    @property
    def most_unsupported(self) -> float:
        """The share of a policy's decisions that the log may lack, and still tell its gain."""
        return MOST_UNSUPPORTED

    @abc.abstractmethod
    def luck(self, decisions: np.ndarray) -> float:
        """The `instability` of the folds' stacked `decisions`."""

    @abc.abstractmethod
    def effective_share(self, decisions: np.ndarray) -> float:
        """Of the weights that score them."""

    @property
    def blind_to_some(self) -> bool:
        """Whether some objective counts for nothing only since another is lower, as under max-min."""
        ignored = (self.welfare.gradient(self.logged) == 0) & (self.mu > 0)
        return bool(ignored[: len(ignored) - len(self.limits)].any())

    @property
    def stakes(self) -> np.ndarray:
        """(K,) so that an error counts by the welfare at stake."""
        return self.mu + 1e-9 * self.mu.max()

    def shuffled_rows(self, episodes: np.ndarray) -> np.ndarray:
        """The `log`'s steps in the `episodes` that an (E,) mask marks."""
        return np.random.default_rng(self.seed).permutation(np.flatnonzero(episodes[self.data.episode_of[self.rows]]))

    @functools.cached_property
    def binned(self) -> Binned:
        """`x`, for trees."""
        return Binned(self.x.astype(np.float32), np.zeros(self.x.shape[1]), THRESHOLDS)

    @functools.cached_property
    def group_mask(self) -> Trees | None:
        task = self.store.task
        return group_mask(self.log.data, task, self.binned) if task.compared_groups else None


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
