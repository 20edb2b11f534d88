"""More populations for benchmark_unfairness.py. Importing this registers Trial and School."""

import os
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax
from scipy.stats import gamma, nbinom

from fairdice.data.task import Levels
from fairdice.envs.mixed import Services
from fairdice.envs.population import Population

ACTG = Path(os.environ.get("ACTG175", Path(__file__).parents[2] / "shared/data/actg175/ACTG175.txt"))


class Trial(Population):
    """One decision for the patients of ACTG 175, with invented actions and outcomes.

    A person is a real patient's ranks within their gender, with ties broken at random. At each level they get those
    quantiles of that gender's real columns.
    """

    attribute = Levels("gender", (0, 1))
    shares = (0.3, 0.7)
    size = 7
    choices = 3

    def __init__(self) -> None:
        table = pd.read_csv(ACTG, sep=" ")
        columns = table[["age", "wtkg", "cd40", "karnof", "drugs", "symptom", "strat"]]
        self._sorted = [np.sort(columns[table.gender == level], axis=0) for level in (0, 1)]
        ranks = columns.groupby(table.gender)
        self._lowest = ranks.rank(method="min").sub(1).div(ranks.transform("size"), axis=0).to_numpy()
        self._highest = ranks.rank(method="max", pct=True).to_numpy()
        super().__init__(("benefit",), (1, 1), False)

    def first(self, level: np.ndarray, u: np.ndarray) -> np.ndarray:
        patient = self._rng.integers(len(self._lowest), size=len(u))
        rank = self._lowest[patient] + ndtr(u[:, 0]) * (self._highest - self._lowest)[patient]
        return np.stack(
            [np.take_along_axis(own, (rank * len(own)).astype(int), axis=0) for own in self._sorted], axis=1
        )

    def move(self, level: np.ndarray, s: np.ndarray, a: np.ndarray, u: np.ndarray) -> np.ndarray:
        return s

    def reward(self, level: np.ndarray, s: np.ndarray, a: np.ndarray) -> np.ndarray:
        age, weight, cd4, karnofsky, drugs, symptom, stratum = np.moveaxis(s, 2, 0)
        strong = (weight - 72) / 25 - (cd4 - 350) / 300 + symptom - 1.2 * drugs
        gentle = (age - 35) / 30 - (karnofsky - 95) / 15 + 0.8 * drugs + 0.3 * (stratum - 2) - 0.2
        luck = 0.5 * self._rng.standard_normal((len(s), 1))
        return ((a == 1) * strong + (a == 2) * gentle + luck)[:, :, None]

    def habit(self, level: np.ndarray, s: np.ndarray) -> np.ndarray:
        return softmax(np.outer(0.6 * level + 0.7 * s[:, 5], [0, 1, 0]) + np.outer(s[:, 4], [0, 0, 0.8]), axis=1)


class School(Population):
    """Five terms with no help (0) or tutoring (1). The model was not developed on this world.

    The states are a mark out of 100, hours of study, days absent, a warning, and one of three tracks, one-hot. Their
    noises are correlated, and tracks follow a hidden order.
    """

    attribute = Levels("background", ("a", "b"))
    shares = (0.65, 0.35)
    size = 7
    choices = 2

    def __init__(self) -> None:
        super().__init__(("progress",), (5, 5), False)

    def _measured(self, level: np.ndarray, means: np.ndarray, u: np.ndarray) -> np.ndarray:
        u = 0.9 * u[:, :, :5] + 0.44 * u[:, :, 5:6] * np.array([1, 1, -1, -1, 0])
        latent = means + np.outer(level - 0.35, [-0.4, -0.25, 0.35, 0.5, 0.6])
        mark = 100 * expit(latent[:, :, 0] + (0.5 + 0.15 * level) * u[:, :, 0])
        hours = gamma.ppf(ndtr(u[:, :, 1]), 3) * np.exp(latent[:, :, 1])
        absent = nbinom.ppf(ndtr(u[:, :, 2]), 3, 3 / (3 + np.exp(0.6 + latent[:, :, 2])))
        warned = latent[:, :, 3] + u[:, :, 3] > 0.6
        track = np.array([1, 2, 0])[np.searchsorted([-0.6, 0.6], latent[:, :, 4] + u[:, :, 4])]
        return np.dstack([mark, hours, absent, warned, np.eye(3)[track]])

    def first(self, level: np.ndarray, u: np.ndarray) -> np.ndarray:
        return self._measured(level, np.zeros((len(u), 1, 5)), u)

    def move(self, level: np.ndarray, s: np.ndarray, a: np.ndarray, u: np.ndarray) -> np.ndarray:
        mark, hours, absent, warned, last, first, _ = np.moveaxis(s, 2, 0)
        means = (
            (mark - 50) / 45 + 0.05 * (hours - 3) + 0.2 * (a - 0.5),
            0.3 * np.log(hours / 3) + 0.15 * a,
            0.3 * np.log1p(absent) - 0.3 - 0.1 * a,
            0.8 * warned + 0.08 * (absent - 2),
            1.2 * (last - first) - (mark - 50) / 80,
        )
        return self._measured(level, np.stack(means, axis=2), u)

    def reward(self, level: np.ndarray, s: np.ndarray, a: np.ndarray) -> np.ndarray:
        mark, _, absent, warned, last, _, _ = np.moveaxis(s, 2, 0)
        need = (50 - mark) / 40 + 0.7 * warned - 0.1 * absent + 0.6 * last - 0.4
        return (mark / 200 + a * need)[:, :, None]

    def habit(self, level: np.ndarray, s: np.ndarray) -> np.ndarray:
        tutor = expit(s[:, 3] - (s[:, 0] - 50) / 40 - 0.7 * level)
        return np.stack([1 - tutor, tutor], axis=1)


class RankedServices(Services):
    """Housing follows one rank, in an order that starts at its `first` kind. No log can tell it from Services."""

    def __init__(self, first: int) -> None:
        self._first_kind = first
        super().__init__()

    def _measured(self, income: np.ndarray, debts: np.ndarray, housing: np.ndarray, u: np.ndarray) -> np.ndarray:
        states = super()._measured(income, debts, housing, u)
        ends = np.roll(softmax(housing, axis=-1), -self._first_kind, axis=-1).cumsum(axis=-1)[..., :-1]
        states[:, :, 2:] = np.eye(3)[(self._first_kind + np.sum(ndtr(u[:, :, 2:3]) > ends, axis=-1)) % 3]
        return states


for _name in ("Trial", "School"):
    gymnasium.register(
        f"fairdice/Counterfactual{_name}-v0",
        "fairdice.envs.population:PopulationEnv",
        kwargs={"name": f"counterfactual_worlds:{_name}"},
        disable_env_checker=True,
    )
