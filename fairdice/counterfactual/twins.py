"""Twins: logged people at every level, with noise drawn from its posterior (Oberst and Sontag, 2019).

They take whatever actions they are given, so a policy meets the states that its own decisions lead to.
"""

import numpy as np

from fairdice.counterfactual.people import People
from fairdice.counterfactual.structural import Past, Stage, Structural


class Twins:
    """Of the (n,) `chosen` individuals, in equal blocks for the model's draws. Each lives as long as in the log."""

    def __init__(
        self,
        people: People,
        model: Structural,
        chosen: np.ndarray,
        rng: np.random.Generator,
        coupling: int = 0,
        rewards: Stage | None = None,
    ) -> None:
        self._people = people
        self._model = model
        self._rewards = rewards
        self.chosen = chosen
        self._rng = rng
        self._coupling = np.full(len(chosen), coupling)
        self._time = 0
        self.level = people.level[chosen]
        """(n,) the real one."""
        self._states = model.draw(None, None, self.logged, self.level, rng, self._coupling)
        self.rewards: np.ndarray | None = None
        """(n, L, K) of the latest step, if there is a model of them."""

    @property
    def states(self) -> np.ndarray:
        """(n, L, d)."""
        return self._states.reshape(len(self.chosen), self._model.levels, -1)

    @property
    def deciding(self) -> np.ndarray:
        """(n,) whether the log has a decision at this time."""
        return self._time < self._people.dataset.lengths[self.chosen]

    @property
    def steps(self) -> np.ndarray:
        """(n,) the dataset's rows at this time, or each individual's last."""
        return self._rows(self._people.dataset.episode_starts)

    @property
    def places(self) -> np.ndarray:
        """(n,) the same in the timeline."""
        return self._rows(self._people.timeline.starts)

    @property
    def logged(self) -> np.ndarray:
        """(n, d)."""
        return self._people.timeline.states[self.places]

    def _rows(self, starts: np.ndarray) -> np.ndarray:
        return np.minimum(starts[self.chosen] + self._time, starts[self.chosen + 1] - 1)

    def advance(self, actions: np.ndarray) -> None:
        """With (n,) actions, which a person's twins share."""
        model = self._model
        dataset = self._people.dataset
        time = np.full(len(actions), self._time)
        past = Past(self.logged, dataset.actions[self.steps], time)
        past_at_levels = model.past_at_levels(self._states, actions, time)
        if self._rewards is not None:
            logged = dataset.rewards[self.steps].astype(float)
            drawn = model.draw_rewards(self._rewards, past, past_at_levels, logged, self.level, self._rng)
            self.rewards = drawn.reshape(len(actions), model.levels, -1)
        self._time += 1
        self._states = model.draw(past, past_at_levels, self.logged, self.level, self._rng, self._coupling)


def drawn_states(people: People, model: Structural, chosen: np.ndarray, seed: int) -> np.ndarray:
    """(R, L, d) valid counterfactuals under the logged actions, for the timeline of the rising `chosen`."""
    line = people.timeline
    lengths = np.diff(line.starts)[chosen]
    firsts = np.cumsum(lengths) - lengths
    found = np.empty((lengths.sum(), model.levels, line.states.shape[1]))
    twins = Twins(people, model, chosen, np.random.default_rng([seed, 9]))
    for time in range(lengths.max()):
        if time:
            twins.advance(people.dataset.actions[twins.steps])
        found[firsts[time < lengths] + time] = twins.states[time < lengths]
    return found
