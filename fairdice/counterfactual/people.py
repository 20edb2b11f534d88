"""A log's individuals: their levels, their states in order, and what the log cannot show of them."""

import numpy as np
from scipy.special import chdtri

from fairdice.base.errors import InputError, listing
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.columns import attribute_entries
from fairdice.counterfactual.levels import find_levels
from fairdice.counterfactual.model import missing_entries
from fairdice.data.dataset import Dataset
from fairdice.data.timeline import timeline
from fairdice.maths.arrays import sums_by
from fairdice.models.inputs import group_inputs

_FEWEST_ACTIONS = 5
_FALSE_ALARMS = 0.001


class People:
    """Of a log without missing values. The (E', C) groups of those `held_out` get a level too."""

    def __init__(self, dataset: Dataset, settings: CounterfactualSettings, held_out: np.ndarray | None = None) -> None:
        self.partition = partition = find_levels(dataset, settings.pool_below, held_out)
        assert dataset.groups is not None
        self.dataset = dataset
        self.level = partition.of(dataset.groups)
        self.timeline = line = timeline(dataset, "Counterfactual fairness")
        if not line.continued.any() and not dataset.terminated.all():
            raise InputError(
                "No step of this log has a next state. If each ends its episode, pass --episode_end terminal."
            )
        count = len(partition.names)
        apart = partition.pooled or settings.cf_mode == "sensitive"
        self.codes = np.eye(count)[:, 1:] if apart else group_inputs(partition.members, partition.table.shape)
        """(L, Z) each level as a model's inputs."""
        self.shares = np.bincount(self.level) / len(self.level)
        self.attribute_entries = attribute_entries(line.states, dataset.groups[line.episode], dataset.task.flagged)
        self.attributes = np.full((count, line.states.shape[1]), np.nan)
        """(L, d) each level's value of those entries, and NaN in the others."""
        unseen = missing_entries(line.states, dataset.task.flagged)
        for level, member in enumerate(partition.members):
            rows = np.flatnonzero((dataset.groups == member).all(axis=1)[line.episode])
            for entry in self.attribute_entries:
                self.attributes[level, entry] = line.states[rows[unseen[rows, entry].argmin()], entry]

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.partition.names, np.bincount(self.level).tolist(), strict=True))

    @property
    def shown(self) -> np.ndarray | None:
        """(L, A) whether the log shows each discrete action at each level."""
        if not (choices := len(self.dataset.task.actions.labels)):
            return None
        counts = np.zeros((len(self.partition.names), choices))
        np.add.at(counts, (np.repeat(self.level, self.dataset.lengths), self.dataset.actions), 1)
        return counts >= _FEWEST_ACTIONS

    def _unevenly_missing(self) -> list[str]:
        """The columns whose share of missing values differs between the levels, by an analysis of variance."""
        task = self.dataset.task
        line = self.timeline
        if not task.flagged:
            return []
        shares = np.add.reduceat(line.states[:, -len(task.flagged) :], line.starts[:-1]) / np.diff(line.starts)[:, None]
        counts = np.bincount(self.level)
        means = sums_by(self.level, shares, len(counts)) / counts[:, None]
        between = counts @ (means - shares.mean(axis=0)) ** 2
        uneven = between > chdtri(len(counts) - 1, _FALSE_ALARMS) * shares.var(axis=0) + 1e-9
        return list(dict.fromkeys(task.feature_sources()[entry] for entry in np.array(task.flagged)[uneven]))

    def warnings(self) -> list[str]:
        found = []
        if self.shown is not None and len(lacking := np.argwhere(~self.shown & self.shown.any(axis=0))):
            labels = self.dataset.task.actions.labels
            pairs = listing(f"{labels[a]} for {self.partition.names[level]}" for level, a in lacking)
            found.append(f"The log hardly shows the action {pairs}, so its effect there is a guess.")
        if self.partition.pooled:
            found.append(f"One level is {self.partition.names[-1]}. Decisions need not be fair within it.")
        if uneven := self._unevenly_missing():
            found.append(
                f"Some levels lack {listing(uneven)} more often than others. Counterfactuals keep what is missing as "
                "it was logged, so unfairness that comes through it is neither removed nor counted."
            )
        return found
