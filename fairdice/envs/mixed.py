"""Invented populations whose states have the kinds of column that real tables have."""

import numpy as np
from scipy.special import expit, factorial, log_ndtr, ndtr, softmax

from fairdice.data.task import Levels
from fairdice.envs.parameters import whole
from fairdice.envs.population import Population


class Mixed(Population):
    """A number, a flag and a stage from 0 to 3, all raised by z. Treatment lowers them, and pays if they are high."""

    attribute = Levels("z", (0, 1))
    shares = (0.5, 0.5)
    size = 3
    choices = 2
    _STAGES = np.array([-0.8, 0.1, 1.0])

    def __init__(self, horizon: int = 10, true_noise: bool = False) -> None:
        super().__init__(("reward",), (whole("horizon", horizon), horizon), true_noise)

    def _measured(self, latent: np.ndarray) -> np.ndarray:
        number, flag, stage = np.moveaxis(latent, 2, 0)
        return np.stack([number, flag > 0, np.searchsorted(self._STAGES, stage)], axis=2)

    def first(self, level: np.ndarray, u: np.ndarray) -> np.ndarray:
        return self._measured(np.outer(level - 0.5, [0.8, 1.0, 0.8]) + u)

    def move(self, level: np.ndarray, s: np.ndarray, a: np.ndarray, u: np.ndarray) -> np.ndarray:
        number, flag, stage = np.moveaxis(s, 2, 0)
        means = (
            0.5 * number + 0.3 * (flag - 0.5) - 0.3 * (a - 0.5),
            0.2 * number + 0.8 * (flag - 0.5) - 0.3 * (a - 0.5),
            0.2 * number + 0.5 * (stage - 1.5) - 0.3 * (a - 0.5),
        )
        return self._measured(np.stack(means, axis=2) + np.outer(level - 0.5, [0.5, 0.8, 0.5]) + u)

    def reward(self, level: np.ndarray, s: np.ndarray, a: np.ndarray) -> np.ndarray:
        number, flag, stage = np.moveaxis(s, 2, 0)
        need = 0.3 * number + (flag - 0.5) + 0.4 * (stage - 1.5)
        return ((a - 0.5) * need)[:, :, None]

    def habit(self, level: np.ndarray, s: np.ndarray) -> np.ndarray:
        treat = expit(level - 0.8 + 0.6 * s[:, 1])
        return np.stack([1 - treat, treat], axis=1)


class Services(Population):
    """A welfare office, with 4 to 8 meetings at which a client gets nothing (0), money (1) or a course (2).

    The states are a skewed income, a count of debts, and one of three kinds of housing, one-hot. The district shifts
    them all. Housing is the best of three noisy utilities.
    """

    attribute = Levels("district", ("centre", "east", "west"))
    shares = (0.4, 0.35, 0.25)
    size = 5
    choices = 3
    _COUNTS = np.arange(20)
    _INCOME = np.array([0.3, -0.3, 0.0])
    _DEBTS = np.array([-0.3, 0.4, 0.0])
    _HOUSING = np.array([[0.7, 0.0, -0.4], [-0.5, 0.2, 0.5], [0.0, 0.6, -0.3]])

    def __init__(self, true_noise: bool = False) -> None:
        super().__init__(("stability",), (4, 8), true_noise)

    def _measured(self, income: np.ndarray, debts: np.ndarray, housing: np.ndarray, u: np.ndarray) -> np.ndarray:
        """From the log of the median income, the log of the mean count, and the utilities."""
        poisson = np.exp(debts[..., None] * self._COUNTS - np.exp(debts)[..., None]) / factorial(self._COUNTS)
        count = np.sum(ndtr(u[:, :, 1:2]) > poisson.cumsum(axis=-1), axis=-1)
        best = (housing - np.log(-log_ndtr(u[:, :, 2:]))).argmax(axis=2)
        return np.dstack([np.exp(income + 0.5 * u[:, :, 0]), count, np.eye(3)[best]])

    def first(self, level: np.ndarray, u: np.ndarray) -> np.ndarray:
        return self._measured(self._INCOME[level], 0.5 + self._DEBTS[level], self._HOUSING[level], u)

    def move(self, level: np.ndarray, s: np.ndarray, a: np.ndarray, u: np.ndarray) -> np.ndarray:
        income = np.log(s[:, :, 0])
        debts = 0.1 + 0.4 * np.log1p(s[:, :, 1]) - 0.3 * (a == 1) - 0.2 * income + 0.6 * self._DEBTS[level]
        housing = 2 * s[:, :, 2:] + 0.6 * self._HOUSING[level] + income[:, :, None] * np.array([0.4, 0, -0.4])
        return self._measured(0.6 * income + 0.15 * (a == 2) + 0.4 * self._INCOME[level], debts, housing, u)

    def reward(self, level: np.ndarray, s: np.ndarray, a: np.ndarray) -> np.ndarray:
        income = np.log(s[:, :, 0])
        money = 0.5 * np.log1p(s[:, :, 1]) - 0.5 * income + 0.5 * s[:, :, 4] - 0.5
        course = 0.3 * income + 0.6 * s[:, :, 3] - 0.3
        return (0.2 * income + (a == 1) * money + (a == 2) * course)[:, :, None]

    def habit(self, level: np.ndarray, s: np.ndarray) -> np.ndarray:
        lean = np.array([[0.0, 0.0, 0.6], [0.5, 0.0, 0.0], [0.0, 0.4, 0.0]])
        return softmax(lean[level] + np.outer(np.log(s[:, 0]), [0, -0.6, 0]), axis=1)
