"""A model of the logged practice: the chance of each action, given the level, the state and the action before."""

import numpy as np

from fairdice.counterfactual.categories import CategoryDesign
from fairdice.counterfactual.learning import StructuralDesign
from fairdice.maths.arrays import one_hot
from fairdice.models.fitting import FEWEST_NEURAL_ROWS, fit_classifier


class Practice:
    """With a draw of its weights for each of (B, E) `reweightings`. `allowed` is (N, A)."""

    def __init__(
        self, design: StructuralDesign, allowed: np.ndarray | None, reweightings: np.ndarray, seed: int
    ) -> None:
        people = design.people
        dataset = people.dataset
        count = dataset.task.actions.size
        self._causes = design.causes
        before = np.roll(one_hot(dataset.actions, count), 1, axis=0) * (dataset.times > 0)[:, None]
        self._context = before if allowed is None else np.hstack([before, allowed])
        steps = design.affordable(np.arange(len(dataset)))
        person = dataset.episode_of[steps]
        unit = dataset.units[person]
        actions = dataset.actions[steps]
        x = self.inputs(people.level[person], people.timeline.states[people.timeline.steps[steps]], steps)
        learned = [fit_classifier(x, actions, count, unit, seed).features] if len(x) >= FEWEST_NEURAL_ROWS else []
        fits = CategoryDesign(x, one_hot(actions, count), unit, people.codes.shape[1], seed, learned=learned)
        self.model = fits.fit(np.ones(len(x)), reweightings[:, person], ordered=False)

    def inputs(self, level: np.ndarray, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """For (n, d) states, met at these of the dataset's steps."""
        return np.hstack([self._causes.codes[level], self._causes.of_state(states), self._context[steps]])
