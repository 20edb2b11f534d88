"""Gymnasium's and MO-Gymnasium's worlds with one or two continuous actions, for `benchmark_default.py`.

Each log follows a timid script with Gaussian noise. The best known policies are better scripts, without noise.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import mo_gymnasium
import numpy as np
from default_tasks import Case

import fairdice

Script = Callable[[np.ndarray], np.ndarray]
"""From (n, D) observations to (n,) or (n, A) actions."""
_SCORED = 100  # episodes


def _play(name: str, script: Script, noise: float, count: int, seed: int) -> dict[str, np.ndarray]:
    """Episodes side by side."""
    rng = np.random.default_rng([seed, 1])
    envs = [mo_gymnasium.make(name) for _ in range(count)]
    space = envs[0].action_space
    states = np.array([env.reset(seed=int(rng.integers(2**31)))[0] for env in envs])
    episodes: list[list[tuple]] = [[] for _ in envs]
    going = set(range(count))
    while going:
        actions = np.reshape(script(states), (count, -1))
        actions = np.clip(actions + noise * rng.normal(size=actions.shape), space.low, space.high).astype(np.float32)
        for number in sorted(going):
            after, reward, ended, cut, _ = envs[number].step(actions[number])
            paid = np.array(reward, float, ndmin=1)
            episodes[number].append((states[number].copy(), actions[number], paid, after, ended, cut and not ended))
            states[number] = after
            if ended or cut:
                going.remove(number)
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return dict(zip(keys, map(np.array, zip(*itertools.chain(*episodes), strict=True)), strict=True))


def _case(name: str, seed: int, practice: Script, noise: float, count: int, best: Sequence[Script]) -> Case:
    def mean(script: Script, noise: float = 0) -> np.ndarray:
        return _play(name, script, noise, _SCORED, 10**6)["rewards"].sum(axis=0) / _SCORED

    def returns(policy: fairdice.Policy) -> np.ndarray:
        return mean(policy.start(_SCORED, seed=0).act)

    log = fairdice.Dataset.from_arrays(**_play(name, practice, noise, count, seed))
    return Case(log, returns, mean(practice, noise), np.array([mean(script) for script in best]), {})


def reservoir(count: int, seed: int) -> Case:
    """A flood upstream and a shortfall downstream are both costs. The log releases a share of the water."""

    def release(demand: float, keep: float) -> Script:
        return lambda s: np.maximum(demand, s[:, 0] - keep)

    best = [release(50, keep) for keep in (0, 10, 20, 100)]
    return _case("water-reservoir-v0", seed, lambda s: 0.5 * s[:, 0], 10, count, best)


def mountain_car(seed: int) -> Case:
    """Time and fuel are costs. The log pushes gently along the velocity."""

    def push(force: float) -> Script:
        return lambda s: force * np.sign(s[:, 1] + 1e-9)

    return _case("mo-mountaincarcontinuous-v0", seed, push(0.25), 0.4, 100, [push(own / 10) for own in range(2, 11)])


def pendulum(seed: int) -> Case:
    """The log pumps energy in too weakly, and then balances."""

    def swing(most: float) -> Script:
        def script(s: np.ndarray) -> np.ndarray:
            energy = s[:, 2] ** 2 / 30 + s[:, 0] - 1
            pump = np.clip(-20 * energy * np.sign(s[:, 2] + 1e-9), -most, most)
            return np.where(s[:, 0] > 0.92, -10 * np.arctan2(s[:, 1], s[:, 0]) - 2 * s[:, 2], pump)

        return script

    return _case("Pendulum-v1", seed, swing(0.7), 0.8, 100, [swing(2)])


def inverted_pendulum(seed: int) -> Case:
    """The log minds only the pole, and is so noisy that it falls."""
    best = [lambda s: s @ [0.5, 6, 0.8, 1]]
    return _case("InvertedPendulum-v5", seed, lambda s: s @ [0, 3, 0, 0.3], 0.7, 200, best)


def reacher(seed: int) -> Case:
    """Two torques. The log moves the arm's tip toward the target too slowly."""

    def reach(gain: float, damping: float) -> Script:
        def script(s: np.ndarray) -> np.ndarray:
            shoulder, elbow = np.arctan2(s[:, 2:4], s[:, :2]).T
            bend = np.arccos(np.clip((np.sum(s[:, 4:6] ** 2, axis=1) - 0.0221) / 0.022, -1, 1)) * np.sign(elbow + 1e-9)
            turn = np.arctan2(s[:, 5], s[:, 4]) - np.arctan2(0.11 * np.sin(bend), 0.1 + 0.11 * np.cos(bend))
            errors = np.column_stack([np.angle(np.exp(1j * (turn - shoulder))), bend - elbow])
            return gain * errors - damping * s[:, 6:8]

        return script

    best = [reach(gain, gain / 7) for gain in (0.1, 0.15, 0.2, 0.3)]
    return _case("Reacher-v5", seed, reach(0.03, 0.005), 0.1, 300, best)


TASKS: dict[str, Callable[[int], Case]] = {
    "control-reservoir": functools.partial(reservoir, 100),
    "control-reservoir-small": functools.partial(reservoir, 20),
    "control-mountain-car": mountain_car,
    "control-pendulum": pendulum,
    "control-inverted-pendulum": inverted_pendulum,
    "control-reacher": reacher,
}
