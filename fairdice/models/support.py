"""Which actions a log shows in states like a given one."""

from fairdice.maths.arrays import Array, namespace
from fairdice.models.features import Regressor
from fairdice.models.trees import Trees

LEAST_SUPPORT = 0.05
_SUPPORT_ROOTS = 1.5  # times the least chance that `label_chances` gives
Classifier = Regressor | Trees
"""With one head, whose outputs are logits."""


def least_support(episodes: int) -> float:
    """How often a log must take an action, beside a uniform choice. A large one shows even a rare action many times."""
    return min(LEAST_SUPPORT, _SUPPORT_ROOTS / episodes**0.5)


def action_probabilities(behaviour: Classifier, x: Array) -> Array:
    """(n, A) from a classifier of the logged actions."""
    logits = behaviour.every_head(x)[:, 0]
    odds = namespace(x).exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def supported(behaviour: Regressor, x: Array, least: float = LEAST_SUPPORT) -> Array:
    """(n, A) whether the log takes each action at least `least` times as often as a uniform choice would."""
    probabilities = action_probabilities(behaviour, x)
    return probabilities * probabilities.shape[1] >= least


def usable(shown: Array, allowed: Array | None) -> Array:
    """(n, A) the allowed actions that are shown or, where none is, all the allowed ones."""
    if allowed is None:
        return shown
    both = shown & allowed
    return namespace(both).where(both.any(axis=1, keepdims=True), both, allowed)


def restricted(probabilities: Array, allowed: Array | None) -> Array:
    """(n, A) among the allowed actions. Where none of those has a chance, all have the same."""
    if allowed is None:
        return probabilities
    odds = namespace(probabilities).where((probabilities * allowed).sum(axis=1, keepdims=True) > 0, probabilities, 1.0)
    return odds * allowed / (odds * allowed).sum(axis=1, keepdims=True)
