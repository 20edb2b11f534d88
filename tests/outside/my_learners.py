"""Learners as a user would write them, with nothing but the public names."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from fairdice.extend import Actor, Decision, LearnerConfig, Result, setting


class Table(Actor):
    kind = "my-table"
    logits: jax.Array

    def step(self, memory, inputs):
        logits = jnp.tile(self.logits, (len(inputs.keys), 1))
        return None, Decision(jax.vmap(jax.random.categorical)(inputs.keys, logits), jax.nn.softmax(logits))


class MeanReward:
    """Tracks each action's mean summed reward, and acts on a softmax of those."""

    @dataclass(frozen=True)
    class Config(LearnerConfig):
        total_train_steps: int = setting(200, "updates", least=0)
        rate: float = setting(0.1, "step size", traced=True)
        sharpness: float = 1.0

    def prepare(self, store, config, key):
        return {"means": jnp.zeros(store.task.actions.size), "unused_key": key}

    def update(self, state, store, config, key):
        batch = store.sample(key, 64)
        chosen = jax.nn.one_hot(batch.action, len(state["means"]))
        error = (batch.reward.sum(axis=1) - state["means"][batch.action]) @ chosen / jnp.maximum(chosen.sum(axis=0), 1)
        return {**state, "means": state["means"] + config.rate * error}, {"error": jnp.abs(error).sum()}

    def finish(self, state, store, config):
        return Result(Table(config.sharpness * state["means"]), {"means": state["means"]})


class Follow(Actor):
    """Takes the action after the last one, and shows the first objective's return so far in its probabilities."""

    kind = "my-follow"

    @property
    def reads(self):
        return frozenset({"last_action", "last_reward"})

    def step(self, memory, inputs):
        if memory is None:
            total, action = jnp.zeros(len(inputs.keys)), jnp.zeros(len(inputs.keys), int)
        else:
            total, action = memory + inputs.last_reward[:, 0], (inputs.last_action + 1) % 2
        return total, Decision(action, jnp.stack([total, total], axis=1))


class NoUpdates:
    @dataclass(frozen=True)
    class Config(LearnerConfig):
        total_train_steps: int = 0

    def prepare(self, store, config, key):
        return {}

    def update(self, state, store, config, key):
        raise AssertionError("a learner without steps is never updated")

    def finish(self, state, store, config):
        return Result(Follow())
