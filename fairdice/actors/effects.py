"""Models from (n, D) states to each action's (n, A, K) effects, that a policy can hold. They run on NumPy too."""

from fairdice.maths.arrays import Array, namespace
from fairdice.models.features import Regressor
from fairdice.models.support import LEAST_SUPPORT, Classifier, action_probabilities
from fairdice.models.trees import Trees
from fairdice.networks.saved import Saved


class Stack(Saved):
    """A weighted mean of models."""

    kind = "stack"
    models: tuple["Effects", ...]
    weights: Array
    """(models,), or (models, outputs)."""

    def every_head(self, x: Array) -> Array:
        weights = self.weights.reshape(len(self.models), 1, 1, -1)
        return sum(weights[place] * model.every_head(x) for place, model in enumerate(self.models))


class Noise(Saved):
    """How large each outcome's noise is in a state, beside its usual size."""

    kind = "noise"
    model: Regressor
    least: Array

    def __call__(self, x: Array) -> Array:
        """(n, K)."""
        return namespace(x).maximum(self.model.every_head(x)[:, 0], self.least)


class InUnitsOfNoise(Saved):
    """Effects that grow with the outcome's noise, as a discount's do with the size of the order."""

    kind = "in-units-of-noise"
    effects: "Effects"
    noise: Noise

    def every_head(self, x: Array) -> Array:
        return self.noise(x)[:, None] * self.effects.every_head(x)


class Preferences(Saved):
    """Effects in proportion to the logits of the logged actions, as if those who chose knew them roughly."""

    kind = "preferences"
    behaviour: Classifier
    slope: Array  # (K,)

    def every_head(self, x: Array) -> Array:
        xp = namespace(x)
        chances = action_probabilities(self.behaviour, x)
        logits = xp.log(xp.maximum(chances * chances.shape[1], LEAST_SUPPORT))
        return (logits - logits.mean(axis=1, keepdims=True))[:, :, None] * self.slope[None, None]


class Masked(Saved):
    """Effects that are 0 where they cannot be, as on one group's outcome in another group's states."""

    kind = "masked"
    effects: "Effects"
    mask: Trees
    """With one head, of 0 or 1."""

    def every_head(self, x: Array) -> Array:
        return self.mask.every_head(x) * self.effects.every_head(x)


Effects = Regressor | Trees | Stack | InUnitsOfNoise | Preferences | Masked
