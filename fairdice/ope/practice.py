"""A log as the offline estimates see it, with a model of the practice that made it."""

import functools

import numpy as np

from fairdice.counterfactual.levels import group_inputs
from fairdice.data.dataset import Dataset
from fairdice.data.store import LONG
from fairdice.data.timeline import Timeline, timeline
from fairdice.models.features import Regressor, further_directions
from fairdice.models.fitting import fit_classifier
from fairdice.models.support import action_probabilities
from fairdice.transforms.allowed import split_allowed
from fairdice.transforms.missing import fill_missing
from fairdice.transforms.standing import standings

PURPOSE = "Scoring from a log"


class Practice:
    def __init__(self, raw: Dataset, seed: int) -> None:
        self.raw, self.raw_line = raw, timeline(raw, PURPOSE)
        self.filled = fill_missing(split_allowed(raw)[0])[0]
        self.line = line = timeline(self.filled, PURPOSE)
        self.x = self.inputs(line.states, None if raw.groups is None else raw.groups[line.episode])
        self._fit = functools.partial(
            fit_classifier, self.x[line.steps], raw.actions, raw.task.actions.size, line.episode[line.steps], seed
        )
        self._models: dict[int | None, Regressor] = {}

    def inputs(self, states: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        sizes = tuple(len(column.values) for column in self.raw.task.sensitive)
        return states if groups is None else np.hstack([states, group_inputs(groups, sizes)])

    def probabilities(self, x: np.ndarray, half: int | None = None) -> np.ndarray:
        """From a classifier of the whole log, or of its `half` 0 or 1."""
        if half not in self._models:
            self._models[half] = self._fit(half)
        return action_probabilities(self._models[half], x)


def with_memory(x: np.ndarray, memory: np.ndarray | None) -> np.ndarray:
    """`x`, then the main directions of what a policy remembers beyond it. Without those its state is incomplete."""
    if memory is None:
        return x
    known, memory = (
        ((part - part.mean(axis=0)) / (part.std(axis=0) + 1e-12)) for part in (x, np.asarray(memory, float))
    )
    return np.hstack([x, memory @ further_directions(known, memory)])


def with_history(x: np.ndarray, data: Dataset, line: Timeline) -> np.ndarray:
    """`x`, then each state's standing if episodes are long."""
    if data.lengths.mean() < LONG:
        return x
    paid = np.zeros((len(x), data.rewards.shape[1]), np.float32)
    paid[line.steps] = data.rewards
    return np.hstack([x, standings(paid, line.starts)[1]])
