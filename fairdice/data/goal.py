"""What the entries of a store's rewards stand for, once groups, reference points or constraints have reshaped them."""

from typing import NamedTuple

import numpy as np


class Limit(NamedTuple):
    """A floor, a cap or a budget."""

    name: str
    """As a flag would give it, without the value."""
    bound: float
    """In the user's units."""
    logged: float
    sign: int
    """1 if that is the least, -1 if the most."""
    at_log: bool
    """Whether it is the log's own level."""
    steps: float
    """The steps that the bound is for: an episode's, or 1 for a share of decisions."""
    size: float
    """Of one step's entry."""
    objective: int | None = None
    group: int | None = None
    action: int | None = None

    def level(self, slack: float) -> float:
        """In the user's units, where it is met by that share of its size."""
        return self.bound + self.sign * slack * self.size * self.steps


class Goal(NamedTuple):
    """The welfare's objectives come first, and then an entry for each limit."""

    names: tuple[str, ...]
    groups: tuple[float, ...]
    """Each group's share of the episodes. The objectives repeat for each."""
    reference: tuple[float | None, ...]
    """For one step. None where the user named none."""
    limits: tuple[Limit, ...]

    @property
    def objectives_each(self) -> int:
        """How many each group has."""
        return (len(self.names) - len(self.limits)) // len(self.groups)

    @property
    def budgets(self) -> np.ndarray:
        """(K,) which entries are those of a budget."""
        objectives = [False] * (len(self.names) - len(self.limits))
        return np.array(objectives + [limit.action is not None for limit in self.limits])
