"""A policy for `--criterion episode` that works out what each discrete action would do to the episode's welfare."""

import jax
import jax.numpy as jnp
import numpy as np

from fairdice.actors.actor import Actor, Decision, Inputs
from fairdice.actors.rules import choosable
from fairdice.actors.wrappers import Accrued, accrued
from fairdice.maths.arrays import Array
from fairdice.models.features import Regressor
from fairdice.models.support import action_probabilities
from fairdice.networks.saved import Saved, static
from fairdice.transforms.episode_criterion import ReturnForecast
from fairdice.welfare.alpha_fair import AlphaFair


class SavedAlphaFair(Saved):
    """The fields of an `AlphaFair` that its value needs."""

    kind = "alpha-fair"
    preference: Array
    sizes: Array
    reference: Array
    alpha: float = static()
    unit: float = static()

    @classmethod
    def of(cls, welfare: AlphaFair) -> "SavedAlphaFair":
        preference, sizes, reference = map(np.float32, (welfare.preference, welfare.sizes, welfare.reference))
        return cls(preference, sizes, reference, float(welfare.alpha), float(welfare.unit))

    def __call__(self, returns: Array) -> Array:
        """(n,) from (n, K)."""
        return jax.vmap(AlphaFair(self.alpha, self.preference, self.sizes, self.unit, self.reference).value)(returns)


class Lookahead(Actor):
    """The action with the largest advantage, among those that the log shows."""

    kind = "lookahead"
    rewards: Regressor
    """Each action's expected rewards, from the observation without its context."""
    outlook: ReturnForecast
    welfare: SavedAlphaFair
    rest: Regressor
    """What risk and later steps add to the forecast welfare of those rewards."""
    behaviour: Regressor
    carried: float = static(default=1.0)
    """The share that counts of what a reward foretells of later ones."""

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({"last_reward"})

    def step(self, memory: Accrued | None, inputs: Inputs) -> tuple[Accrued, Decision]:
        x = inputs.observation
        so_far, time = accrued(memory, inputs, len(self.outlook.shift))
        paid = self.rewards.every_head(x[:, : len(self.rewards.features.mean)])
        final = self.outlook.after(so_far, time)
        after = jax.vmap(lambda own: self.welfare(final(own, self.carried)), 1, 1)(paid)
        advantage = after + self.rest.every_head(x)[:, :, 0]
        shown = choosable(action_probabilities(self.behaviour, x), inputs.allowed)
        action = jnp.where(shown, advantage, -jnp.inf).argmax(axis=1)
        return (so_far, time), Decision(action, jax.nn.one_hot(action, advantage.shape[1]))
