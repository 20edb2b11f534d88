"""Policies in closed form, for discrete actions. Each gives (n, A) probabilities, on NumPy and under `jit`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.actors.effects import Effects, Stack
from fairdice.actors.simple import nearest_state
from fairdice.maths import divergence
from fairdice.maths.arrays import Array, namespace, one_hot
from fairdice.models.features import Regressor, apply_heads
from fairdice.models.least_squares import thinness
from fairdice.models.support import LEAST_SUPPORT, Classifier, action_probabilities, usable
from fairdice.networks.saved import Saved


class Rule(Saved):
    @property
    def certain(self) -> bool:
        """Whether it always gives one action all the probability."""
        return False

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        """From (n, D) states, and the behaviour policy's (n, A) probabilities there."""
        raise NotImplementedError


class AsLogged(Rule):
    """The behaviour policy itself."""

    kind = "logged-rule"

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        return behaviour


class Medoid(Rule):
    """The action that is nearest, on average, to those of the behaviour policy."""

    kind = "medoid-rule"
    distances: Array  # (A, A)

    @property
    def certain(self) -> bool:
        return True

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        return one_hot((behaviour @ self.distances).argmin(axis=1), behaviour.shape[1])


class Greedy(Rule):
    """The action whose effects weigh most, among those that the log shows. The weights are drawn from a few."""

    kind = "greedy-rule"
    effects: Effects
    mu: Array  # (M, K)
    chances: Array  # (M,)
    least: Array = LEAST_SUPPORT

    @classmethod
    def on(cls, scores: Sequence[Regressor]) -> "Greedy":
        """For the mean of models with one head, and an output for each action."""
        models = tuple(own.replace(weights=own.weights.T) for own in scores)
        return cls(Stack(models, np.full(len(models), 1 / len(models))), np.ones((1, 1)), np.ones(1))

    @property
    def certain(self) -> bool:
        return len(self.chances) == 1

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        choices = best_actions(self.effects.every_head(x), self.mu, choosable(behaviour, allowed, self.least))
        count = behaviour.shape[1]
        return self.chances @ one_hot(choices.reshape(-1), count).reshape(len(x), -1, count)


def choosable(behaviour: Array, allowed: Array | None, least: Array = LEAST_SUPPORT) -> Array:
    return usable(behaviour * behaviour.shape[1] >= least, allowed)


def best_actions(effects: Array, mu: Array, choosable: Array) -> Array:
    """(n, M) from (n, A, K) effects and (M, K) weights."""
    xp = namespace(effects)
    return xp.where(choosable[:, :, None], effects @ mu.T, -xp.inf).argmax(axis=1)


class Reweighted(Rule):
    """The behaviour policy times DICE's weights w(s, a), normalised."""

    kind = "reweighted-rule"
    advantage: Regressor
    """e / beta, with a head for each action."""
    leverage: Array | None = None
    """The root by which `thinness` raises beta."""

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        xp = namespace(x)
        chosen = choosable(behaviour, allowed)
        features = self.advantage.features(x)
        thin = 1 if self.leverage is None else thinness(features, self.leverage)[:, None]
        advantage = xp.where(chosen, apply_heads(features, self.advantage.weights)[:, :, 0] / thin, -xp.inf)
        # Below 0 the weights are exponential, so raising all alike keeps their odds, and avoids underflow.
        advantage -= xp.minimum(advantage.max(axis=1, keepdims=True), 0)
        odds = (behaviour + 1e-30) * divergence.weight(advantage, "soft_chi")
        return odds / odds.sum(axis=1, keepdims=True)


class Tilted(Rule):
    """The behaviour policy times exp(mu . effects), among the actions that the log shows."""

    kind = "tilted-rule"
    effects: Effects
    mu: Array  # (K,)

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        xp = namespace(x)
        logits = xp.where(choosable(behaviour, allowed), self.effects.every_head(x) @ self.mu, -xp.inf)
        odds = (behaviour + 1e-30) * xp.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class Partway(Rule):
    """Follows a rule at a share of the decisions, and the behaviour policy at the others."""

    kind = "partway-rule"
    rule: Rule
    share: Array

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        return self.share * self.rule(x, behaviour, allowed) + (1 - self.share) * behaviour


class Blended(Rule):
    """A weighted mean of rules, whose weights depend on the state."""

    kind = "blended-rule"
    rules: tuple[Rule, ...]
    gate: Classifier
    """The logits of those weights."""

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        weights = action_probabilities(self.gate, x)
        return sum(weights[:, place, None] * rule(x, behaviour, allowed) for place, rule in enumerate(self.rules))


class Lookup(Rule):
    """A row for each known state. In any other it acts as the log would."""

    kind = "lookup-rule"
    states: Array
    probabilities: Array

    def __call__(self, x: Array, behaviour: Array, allowed: Array | None) -> Array:
        nearest, unknown = nearest_state(x, self.states)
        return jnp.where(unknown[:, None], behaviour, self.probabilities[nearest])


class RuleActor(Actor):
    kind = "rule"
    rule: Rule
    behaviour: Classifier
    """The logits of the logged actions."""

    def step(self, memory: None, inputs: Inputs) -> tuple[None, Decision]:
        x = inputs.observation
        probabilities = self.rule(x, action_probabilities(self.behaviour, x), inputs.allowed)
        return None, Decision(jax.vmap(jax.random.categorical)(inputs.keys, jnp.log(probabilities)), probabilities)
