"""A structural causal model of a person's states, with a mechanism for each column.

Numbers depend on the level, the action, the last state and perhaps the step. Every other column also depends on the
columns before it in the same state, so that values which go together in the log still do in a counterfactual.

An `_at_levels` array has a row for each person at each level, person after person.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairdice.counterfactual.mechanisms import Mechanism, Number, Warp
from fairdice.counterfactual.model import action_inputs, missing_entries
from fairdice.counterfactual.timing import Timing
from fairdice.maths.arrays import Array, namespace, one_hot
from fairdice.networks.saved import Saved, static


class Stage(Saved):
    """The mechanisms of a first state, of a next state or of the rewards. An entry without one stays as it is."""

    kind = "causal-stage"
    mechanisms: tuple[Mechanism, ...]
    entries: tuple[tuple[int, ...], ...] = static()

    def read(self, x: Array, y: Array, reader: Callable[[Mechanism, Array, Array], Array]) -> list[Array]:
        """What `reader` makes of each mechanism, its causes and its part of the logged (n, d) outcome."""
        found = []
        chain = x
        for mechanism, entries in zip(self.mechanisms, self.entries, strict=True):
            value = y[:, entries[0] : entries[-1] + 1]
            found.append(reader(mechanism, x if isinstance(mechanism, Number) else chain, value))
            chain = namespace(x).concatenate([chain, mechanism.as_input(value)], axis=1)
        return found

    def write(self, x: Array, base: Array, unseen: Array, writer: Callable[[int, Array], Array]) -> Array:
        """(n, d) `base`, with what `writer` makes of each mechanism's number and causes wherever it was seen."""
        xp = namespace(x)
        columns = [base[:, entry : entry + 1] for entry in range(base.shape[1])]
        chain = x
        for number, (mechanism, entries) in enumerate(zip(self.mechanisms, self.entries, strict=True)):
            own = slice(entries[0], entries[-1] + 1)
            value = xp.where(
                unseen[:, own], base[:, own], writer(number, x if isinstance(mechanism, Number) else chain)
            )
            columns[own] = [value[:, place : place + 1] for place in range(len(entries))]
            chain = xp.concatenate([chain, mechanism.as_input(value)], axis=1)
        return xp.concatenate(columns, axis=1)


class Past(NamedTuple):
    state: Array
    action: Array
    """That was taken in it."""
    time: Array
    """(n,) the steps before that."""


class Causes(Saved):
    """How a level, an action and a state become the inputs of the mechanisms."""

    kind = "causes"
    codes: Array
    """(L, Z) each level as inputs of the next state and the rewards."""
    attributes: Array
    """(L, d) each level's value of the entries that repeat the sensitive attribute, and NaN in the others."""
    warps: tuple[Warp, ...]
    warped: tuple[int, ...] = static()
    """The entries that are inputs on the scale of their warp too."""
    inputs: tuple[int, ...] = static()
    choices: int = static()
    flagged: tuple[int, ...] = static()
    timing: Timing | None = None
    sums: Array | None = None
    """(d, d) how a change in each entry changes the totals that it is a part of. The other columns are 0."""

    def first(self, level: Array) -> Array:
        return one_hot(level, len(self.codes))[:, 1:]

    def later(self, level: Array, past: Past) -> Array:
        parts = [self.codes[level], action_inputs(past.action, self.choices), self.of_state(past.state)]
        parts += [self.timing(level, past.time)] if self.timing else []
        return namespace(past.state).concatenate(parts, axis=1)

    def of_state(self, state: Array) -> Array:
        parts = [state[:, np.array(self.inputs, int)]]
        parts += [warp(state[:, entry : entry + 1]) for entry, warp in zip(self.warped, self.warps, strict=True)]
        return namespace(state).concatenate(parts, axis=1)


class Structural(Saved):
    kind = "structural-model"
    causes: Causes
    first: Stage
    following: Stage

    @property
    def levels(self) -> int:
        return len(self.causes.codes)

    def at_levels(self, rows: Array) -> Array:
        return namespace(rows).repeat(rows, self.levels, axis=0)

    def past_at_levels(self, states: Array, action: Array, time: Array) -> Past:
        """From `states` at the levels. A person's twins share the action."""
        return Past(states, self.at_levels(action), self.at_levels(time))

    def read(
        self, past: Past | None, state: Array, level: Array, reader: Callable[[Mechanism, Array, Array], Array]
    ) -> list[Array]:
        if past is None:
            return self.first.read(self.causes.first(level), state, reader)
        return self.following.read(self.causes.later(level, past), state, reader)

    def write(self, past_at_levels: Past | None, state: Array, writer: Callable[[int, Array], Array]) -> Array:
        """The counterfactuals of a logged (n, d) state. A value that was not seen is not moved."""
        xp = namespace(state)
        causes = self.causes
        level = xp.tile(xp.arange(self.levels), len(state))
        logged = self.at_levels(state)
        unseen = missing_entries(logged, causes.flagged)
        if past_at_levels is None:
            attributes = causes.attributes[level]
            base = xp.where(attributes == attributes, attributes, logged)
            written = self.first.write(causes.first(level), base, unseen, writer)
        else:
            indicator = np.arange(state.shape[1]) >= state.shape[1] - len(causes.flagged)
            base = xp.where(indicator[None], logged, past_at_levels.state)
            written = self.following.write(causes.later(level, past_at_levels), base, unseen, writer)
        if causes.sums is None:
            return written
        totals = (xp.abs(causes.sums).sum(axis=0) > 0)[None]
        return xp.where(totals & ~unseen, logged + (written - logged) @ causes.sums, written)

    def expect(self, past: Past | None, past_at_levels: Past | None, state: Array, level: Array, kept: Array) -> Array:
        """The mean counterfactuals, given the (d,) share `kept` of what each entry shows of the noise."""
        stage = self.first if past is None else self.following
        evidence = self.read(past, state, level, lambda mechanism, x, y: self.at_levels(mechanism.evidence(x, y)))
        shares = [kept[entries[0]] for entries in stage.entries]
        return self.write(past_at_levels, state, lambda i, x: stage.mechanisms[i].expect(x, evidence[i], shares[i]))

    def draw(
        self,
        past: Past | None,
        past_at_levels: Past | None,
        state: np.ndarray,
        level: np.ndarray,
        rng: np.random.Generator,
        coupling: np.ndarray,
    ) -> np.ndarray:
        """Valid counterfactuals, with each person's noise drawn from its posterior."""
        stage = self.first if past is None else self.following
        noise = self.read(past, state, level, lambda own, x, y: self.at_levels(own.abduct(x, y, rng, coupling)))
        return self.write(past_at_levels, state, lambda i, x: stage.mechanisms[i].generate(x, noise[i]))

    def draw_rewards(
        self,
        stage: Stage,
        past: Past,
        past_at_levels: Past,
        reward: np.ndarray,
        level: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The same for a logged (n, K) reward, by the mechanisms of its `stage`."""
        coupling = np.zeros(len(reward))
        real = self.causes.later(level, past)
        noise = stage.read(real, reward, lambda own, x, y: self.at_levels(own.abduct(x, y, rng, coupling)))
        others = self.causes.later(np.tile(np.arange(self.levels), len(reward)), past_at_levels)
        base = self.at_levels(reward)
        return stage.write(
            others, base, np.zeros(base.shape, bool), lambda i, x: stage.mechanisms[i].generate(x, noise[i])
        )
