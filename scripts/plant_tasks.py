"""Plants with several continuous actions, for `benchmark_default.py`. The worlds are our own.

Each log follows one timid script with Gaussian noise. The best known policies are better scripts, without noise.
Every action lies between -1 and 1.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from default_tasks import Case
from scipy import linalg

import fairdice

Script = Callable[[np.ndarray], np.ndarray]
"""From (n, D) states to (n, A) actions."""
_SCORED = 400  # episodes


class Plant(NamedTuple):
    first: Callable[[int, np.random.Generator], np.ndarray]
    step: Callable[[np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]
    """From states and actions, to the next states and the (n, K) rewards."""
    steps: int

    def play(self, script: Script, noise: float, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        states = self.first(count, rng)
        rows = []
        for time in range(self.steps):
            actions = script(states)
            actions = np.clip(actions + noise * rng.normal(size=actions.shape), -1, 1)
            after, rewards = self.step(states, actions, rng)
            rows.append((states, actions, rewards, after, np.full(count, time == self.steps - 1)))
            states = after
        keys = ("observations", "actions", "rewards", "next_observations", "timeouts")
        columns = zip(keys, zip(*rows, strict=True), strict=True)
        return {key: np.concatenate(np.stack(own, axis=1)) for key, own in columns}

    def case(self, practice: Script, noise: float, count: int, best: Sequence[Script], seed: int) -> Case:
        def mean(script: Script, noise: float = 0) -> np.ndarray:
            return self.play(script, noise, _SCORED, np.random.default_rng(0))["rewards"].sum(axis=0) / _SCORED

        def returns(policy: fairdice.Policy) -> np.ndarray:
            return mean(policy.start(_SCORED, seed=0).act)

        log = fairdice.Dataset.from_arrays(**self.play(practice, noise, count, np.random.default_rng([seed, 5])))
        return Case(log, returns, mean(practice, noise), np.array([mean(script) for script in best]), {})


def zones(count: int, seed: int) -> Case:
    """Heated rooms in a ring, for comfort and thrift. The weather and the price drift by themselves."""

    def first(people: int, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([rng.normal(-0.3, 0.6, (people, count)), rng.normal(size=(people, 2))])

    def step(states: np.ndarray, heat: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rooms, outside, price = np.hsplit(states, [count, count + 1])
        neighbours = np.roll(rooms, 1, axis=1) + np.roll(rooms, -1, axis=1)
        after = 0.88 * rooms + 0.04 * neighbours + 0.08 * outside - 0.05 + 0.3 * np.tanh(1.2 * heat)
        costs = np.stack([rooms**2, 0.3 * (heat + 1) ** 2 * (1 + 0.5 * np.tanh(price))], axis=2).mean(axis=1)
        noise = np.append(np.full(count, 0.05), [0.24, 0.24]) * rng.normal(size=states.shape)
        return np.hstack([after, 0.97 * states[:, count:]]) + noise, 2 - costs + rng.normal(0, 0.05, costs.shape)

    def thermostat(gain: float, level: float, thrift: float) -> Script:
        return lambda s: level - gain * s[:, :count] - 0.2 * s[:, -2:-1] - thrift * np.tanh(s[:, -1:])

    best = itertools.starmap(thermostat, itertools.product((0.5, 1, 1.5, 2), (-0.4, -0.2, 0, 0.1), (0, 0.1)))
    return Plant(first, step, 200).case(lambda s: 0.25 - 0.2 * s[:, :count], 0.25, 50, list(best), seed)


def regulator(seed: int) -> Case:
    """A random linear system with 8 entries and 4 actions. The Riccati equation gives the best policy."""
    rng = np.random.default_rng([seed, 1])
    turn = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    drift = 0.95 * linalg.expm(0.15 * (turn - turn.T))
    push = 0.125 * rng.normal(size=(8, 4))
    effort = 0.3 * np.eye(4) / 4
    to_go = linalg.solve_discrete_are(drift, push, np.eye(8) / 8, effort)
    gain = np.linalg.solve(effort + push.T @ to_go @ push, push.T @ to_go @ drift)

    def step(states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rewards = 3 - np.mean(states**2, axis=1) - 0.3 * np.mean(actions**2, axis=1)
        return states @ drift.T + actions @ push.T + rng.normal(0, 0.05, states.shape), rewards[:, None]

    plant = Plant(lambda count, rng: rng.normal(0, 0.8, (count, 8)), step, 50)
    return plant.case(lambda s: -0.2 * s @ gain.T, 0.3, 200, [lambda s: -s @ gain.T], seed)


def tanks(seed: int) -> Case:
    """Four pumped tanks in a cascade, for a week. The wanted level and the price follow the hour."""

    def with_hour(levels: np.ndarray, angle: np.ndarray) -> np.ndarray:
        return np.column_stack([levels, np.sin(angle), np.cos(angle)])

    def first(count: int, rng: np.random.Generator) -> np.ndarray:
        return with_hour(rng.uniform(0.5, 1.5, (count, 4)), rng.uniform(0, 2 * np.pi, count))

    def step(states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        levels, sine, cosine = np.hsplit(states, [4, 5])
        pumped = (actions + 1) / 2
        outflow = 0.15 * np.sqrt(levels)
        inflow = 0.25 * pumped * (1 - 0.2 * levels) + 0.3 * np.pad(outflow[:, :-1], [(0, 0), (1, 0)])
        after = np.maximum(levels + inflow - outflow + rng.normal(0, 0.02, levels.shape), 0.01)
        rewards = np.stack([1 - (levels - 1 - 0.15 * sine) ** 2, 1.2 - pumped**2 * (1 + 0.6 * cosine)], axis=2)
        return with_hour(after, np.arctan2(sine, cosine) + np.pi / 12), rewards.mean(axis=1)

    def pumps(level: float, gain: float, thrift: float) -> Script:
        return lambda s: level + np.array([0.3, 0, 0, 0]) + gain * (1 - s[:, :4]) - thrift * s[:, -1:]

    best = itertools.starmap(pumps, itertools.product((-0.3, -0.2, -0.1, 0), (0.3, 0.7, 1.2), (0.2, 0.4, 0.6)))
    return Plant(first, step, 168).case(lambda s: 0.25 + 0.3 * (1 - s[:, :4]), 0.3, 60, list(best), seed)


def adverts(seed: int) -> Case:
    """A year's weekly spending on five channels, whose effects carry over and level off. Sales are noisy."""
    rng = np.random.default_rng([seed, 1])
    worth = rng.uniform(0.2, 1.5, 5)
    kept = rng.uniform(0.3, 0.8, 5)

    def first(count: int, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.uniform(0.3, 0.7, (count, 5)), rng.normal(size=count)])

    def step(states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        spent = (actions + 1) / 2
        stock = kept * states[:, :5] + (1 - kept) * spent
        demand = states[:, 5]
        profit = 3 + (1 + 0.3 * np.tanh(demand)) * (np.sqrt(stock + 0.05) @ worth) - 0.6 * spent.sum(axis=1)
        return np.column_stack([stock, rng.normal(0.8 * demand, 0.6)]), rng.normal(profit, 0.3)[:, None]

    def steady(follows: float) -> Script:
        return lambda s: np.clip(2 * (worth * (1 + follows * np.tanh(s[:, 5:])) / 1.2) ** 2 - 1.1, -0.8, 0.8)

    best = [steady(follows) for follows in (0, 0.2, 0.3)]
    return Plant(first, step, 52).case(lambda s: np.tile(0.15 * s[:, 5:], 5), 0.35, 100, best, seed)


TASKS: dict[str, Callable[[int], Case]] = {
    "plant-two-zones": functools.partial(zones, 2),
    "plant-five-zones": functools.partial(zones, 5),
    "plant-regulator": regulator,
    "plant-tanks": tanks,
    "plant-adverts": adverts,
}
