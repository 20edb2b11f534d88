"""A model of the logged practice: the chance of each action, given the level, the state and the action before.

Two random choices differ at least as often as the total variation between their chances. That is its unfairness.
"""

import numpy as np

from fairdice.counterfactual.categories import CategoryDesign
from fairdice.counterfactual.learning import StructuralDesign
from fairdice.maths.arrays import one_hot
from fairdice.maths.intervals import resample
from fairdice.models.fitting import FEWEST_NEURAL_ROWS, fit_classifier
from fairdice.models.inputs import action_before

REFITS = 100


class Practice:
    """`allowed` is (N, A). Each `x` below holds `inputs`, for n decisions."""

    def __init__(self, design: StructuralDesign, allowed: np.ndarray | None, seed: int) -> None:
        people = design.people
        dataset = people.dataset
        count = dataset.task.actions.size
        self._causes = design.causes
        before = action_before(dataset)
        self._context = before if allowed is None else np.hstack([before, allowed])
        steps = design.affordable(np.arange(len(dataset)))
        person = dataset.episode_of[steps]
        unit = dataset.units[person]
        actions = dataset.actions[steps]
        x = self._inputs(people.level[person], people.timeline.states[people.timeline.steps[steps]], steps)
        learned = (
            [fit_classifier(x, actions, count, unit, seed, paced=False).features]
            if len(x) >= FEWEST_NEURAL_ROWS
            else []
        )
        fits = CategoryDesign(x, one_hot(actions, count), unit, people.codes.shape[1], seed, learned=learned)
        reweightings = np.vstack([np.ones(len(x)), *resample(unit, REFITS, seed + 1)])
        self._model = fits.fit(np.ones(len(x)), reweightings, ordered=False)

    def _inputs(self, level: np.ndarray, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.hstack([self._causes.codes[level], self._causes.of_state(states), self._context[steps]])

    def inputs(self, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(n, L, D) for twins in (n, L, d) states, at these (n,) of the dataset's steps."""
        count, levels, width = states.shape
        x = self._inputs(np.tile(np.arange(levels), count), states.reshape(-1, width), np.repeat(steps, levels))
        return x.reshape(count, levels, -1)

    def _gaps(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(n, pairs, A) between the chances at each pair of levels, under one draw of the weights."""
        count, levels, width = x.shape
        model = self._model.replace(logits=self._model.logits.replace(weights=weights[None]))
        chances = model.chances(x.reshape(-1, width)).reshape(count, levels, -1)
        first, second = np.triu_indices(levels, 1)
        return chances[:, first] - chances[:, second]

    def variation(self, x: np.ndarray) -> np.ndarray:
        """(n, pairs) the total variation, by the fit to the log itself. That fit's noise adds to it."""
        return np.abs(self._gaps(x, self._model.logits.weights[0])).sum(axis=2) / 2

    def changes(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(2 REFITS, pairs) changes in the mean variation: in each refit, and as its mirror image confirms it.

        The refit picks each gap's sign, and the mirror image, whose error is independent, gives its size. So noise adds
        nothing (data fission; Leiner et al., 2023). Each of the two plays both parts.
        """
        fitted, *refits = self._model.logits.weights
        found = []
        for refit in refits:
            gaps = np.array([self._gaps(x, own) for own in (refit, 2 * fitted - refit)])
            found.append([np.einsum("inpa,inpa->ip", np.sign(gaps), sizes) for sizes in (gaps, gaps[::-1])])
        refitted, confirmed = np.concatenate(found, axis=1) / (2 * len(x)) - self.variation(x).mean(axis=0)
        return refitted, confirmed
