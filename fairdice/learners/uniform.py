"""The baseline that learns nothing: uniformly random actions."""

import jax

from fairdice.actors.simple import UniformActor
from fairdice.config.learners import RandomConfig
from fairdice.data.store import Store
from fairdice.learners.protocol import Result, WithoutUpdates


class Uniform(WithoutUpdates[RandomConfig]):
    def finish(self, key: jax.Array, store: Store, config: RandomConfig) -> Result:
        return Result(UniformActor(store.task.actions.size, store.task.actions.discrete))
