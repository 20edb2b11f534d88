"""Where a policy goes in the models, beside where the log went."""

from typing import NamedTuple

import numpy as np

from fairdice.actors.actor import Actor
from fairdice.data.dataset import Dataset
from fairdice.data.task import Task
from fairdice.learners.auto.compare.world import World

_LAST_STEPS = 5
_STILL = 0.1  # of the log's mean move
_RESTING = 0.1  # of the episodes
_EDGE = 0.02  # of the log's steps, at either end of an entry's range
_OFTEN = 0.25  # of the policy's steps


class Edge(NamedTuple):
    """Values of one entry that the log seldom has, and a policy often."""

    entry: int
    side: str
    share: float
    """Of the policy's steps."""

    def warning(self, task: Task) -> str:
        return (
            f"In the models, the policy spends {self.share:.0%} of its steps with {task.feature_names()[self.entry]!r} "
            f"{self.side} than in {1 - _EDGE:.0%} of the log's. So few rows vouch for them that its interval reaches "
            "down to no gain on those steps. A rare harm out there, such as a breakdown, could cost still more."
        )


class Conduct:
    def __init__(self, data: Dataset, world: World, actor: Actor) -> None:
        self._data = data
        self._steps = world.steps
        self._played = world.play(actor)

    def comes_to_rest(self) -> bool:
        """Whether it often spends its last steps all but still. That is by choice, as at a well that is spent."""
        data = self._data
        rows = np.flatnonzero(data.complete & ~data.terminals)
        usual = np.abs(data.next_observations(rows) - data.observations[rows]).max(axis=1).mean()
        times = np.maximum(self._steps - np.arange(_LAST_STEPS, 0, -1)[:, None], 0)
        resting = []
        for own in self._played:
            last = own.notes[np.minimum(times, len(own.notes) - 1), np.arange(len(self._steps))]
            moves = np.abs(np.diff(last, axis=0)).max(axis=2).mean(axis=0)
            resting.append((own.lengths - own.lost == self._steps) & (moves < _STILL * usual))
        return bool(np.mean(resting) > _RESTING)

    def edge(self) -> Edge | None:
        """If it often keeps to values that the log seldom has. A floor or a cap that it often has is no edge."""
        x = self._data.observations
        visited = np.vstack([own.notes[own.within] for own in self._played])
        low, high = np.quantile(x, [_EDGE, 1 - _EDGE], axis=0)
        seldom = np.array([(x <= low).mean(axis=0), (x >= high).mean(axis=0)]) < 2 * _EDGE
        shares = seldom * np.array([(visited < low).mean(axis=0), (visited > high).mean(axis=0)])
        end, entry = np.unravel_index(shares.argmax(), shares.shape)
        return Edge(int(entry), ("lower", "higher")[end], shares.max()) if shares.max() >= _OFTEN else None
