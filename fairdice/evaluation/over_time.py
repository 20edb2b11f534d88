"""A world's own metrics over many episodes: at their end, and along the way."""

import collections
import warnings
from collections.abc import Collection

import numpy as np

from fairdice.base.files import plain
from fairdice.envs.world import World
from fairdice.evaluation.results import WorldMetrics
from fairdice.maths.intervals import t_factor

_POINTS = 50


class MetricsOverTime:
    def __init__(self, world: World) -> None:
        self._world = world
        self._steps = np.array(
            np.unique(np.linspace(0, world.horizon, _POINTS + 1)[1:].round().clip(1)) if world.followed else []
        )
        self._along: dict[float, list[dict[str, np.ndarray]]] = collections.defaultdict(list)
        self._final: list[dict[str, np.ndarray]] = []

    def _now(self, names: Collection[str] = ()) -> dict[str, np.ndarray]:
        return {
            name: np.array(value, float) for name, value in self._world.metrics().items() if not names or name in names
        }

    def after_step(self, steps: int) -> None:
        if steps in self._steps:
            self._along[steps].append(self._now(self._world.followed))

    def after_batch(self, steps: int) -> None:
        """Every episode has ended, so the later points repeat their last state."""
        for later in (step for step in self._steps if step > steps):
            self._along[later].append(self._now(self._world.followed))
        self._final.append(self._now())

    def scores(self) -> WorldMetrics:
        """Means over the episodes in which each is defined, and 95% intervals of the final ones."""
        if not self._final[0]:
            return {}
        final = {name: _mean(self._final, name) for name in self._final[0]}
        along = {name: [_mean(self._along[step], name)[0] for step in self._steps] for name in self._world.followed}
        return plain(
            {
                "groups": self._world.groups,
                "metrics": {name: mean for name, (mean, _) in final.items()},
                "metric_intervals": {
                    name: np.stack([mean - half, mean + half], -1) for name, (mean, half) in final.items()
                },
                "course": {"step": np.array(self._steps, int), **along},
            }
        )


def _mean(batches: list[dict[str, np.ndarray]], name: str) -> tuple[np.ndarray, np.ndarray]:
    values = np.concatenate([batch[name] for batch in batches])
    count = np.isfinite(values).sum(axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a metric that no episode defines is NaN
        error = np.nanstd(values, axis=0, ddof=1) / np.sqrt(count)
        return np.nanmean(values, axis=0), t_factor(count) * error
