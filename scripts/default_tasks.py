"""Tasks for `benchmark_default.py`, none of them ours. Each makes a log from a seed, and can score a policy on it."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mo_gymnasium
import numpy as np
import pandas as pd
from evidence_worlds import COLUMNS, bumpy, draw, patients, sepsis_stays, sepsis_survival, sepsis_world, standardised
from mo_gymnasium.envs.four_room.four_room import MAZE
from scipy import special
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

import fairdice
from fairdice.data.spaces import flatten_observations

Script = Callable[[np.ndarray], int]
"""From a flat observation to an action."""


class Case(NamedTuple):
    log: fairdice.Dataset
    returns: Callable[[fairdice.Policy], np.ndarray]
    """A policy's true (K,) mean returns, on the objectives that count."""
    logged: np.ndarray
    front: np.ndarray
    """(n, K) the returns of the best known policies. The best mixture of them is the target."""
    flags: dict[str, object]
    one_step: tuple[np.ndarray, np.ndarray] | None = None
    """For one decision: (n, D) people, and their (n, A, K) true or held-out outcomes."""


# MO-Gymnasium (Felten et al., 2023)


def _play(name: str, scripts: Sequence[Script], shares: Sequence[float], noise: float, count: int, seed: int) -> dict:
    """Each episode follows one of the scripts, and takes a random action with the chance `noise`."""
    env, rng, rows = mo_gymnasium.make(name), np.random.default_rng([seed, 1]), []
    env.reset(seed=seed)
    np.random.seed(seed)  # noqa: NPY002  (Minecart draws its ore from this generator)

    def flat(state: object) -> np.ndarray:
        batch = {key: np.array([value]) for key, value in state.items()} if isinstance(state, dict) else [state]
        return np.array(flatten_observations(env.observation_space, batch)[0])

    for _ in range(count):
        state, over, script = flat(env.reset()[0]), False, scripts[rng.choice(len(scripts), p=shares)]
        while not over:
            action = int(rng.integers(env.action_space.n)) if rng.random() < noise else script(state)
            after, reward, ended, cut, _ = env.step(action)
            rows.append((state, action, np.array(reward, float, ndmin=1), flat(after), ended, cut and not ended))
            state, over = rows[-1][3], ended or cut
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


def _gymnasium(
    name: str,
    seed: int,
    scripts: Sequence[Script],
    shares: Sequence[float],
    count: int,
    noise: float = 0.3,
    front: Sequence[Sequence[float]] | None = None,
    counted: Sequence[int] | None = None,
    scored: int = 1000,
) -> Case:
    """Unless a `front` is known, it is that of the scripts without their noise."""
    kept = slice(None) if counted is None else list(counted)

    def mean(*behaviour: object, episodes: int) -> np.ndarray:
        return _play(name, *behaviour, episodes, 10**6)["rewards"].sum(axis=0)[kept] / episodes

    def returns(policy: fairdice.Policy) -> np.ndarray:
        found = fairdice.evaluate(policy, env_name=name, episodes=scored)["evaluation"]
        return np.array(found["mean_return"])[kept]

    log = fairdice.Dataset.from_arrays(**_play(name, scripts, shares, noise, count, seed))
    front = [mean([script], [1], 0, episodes=scored // 4) for script in scripts] if front is None else front
    flags = {} if counted is None else {"objectives": counted}
    return Case(log, returns, mean(scripts, shares, noise, episodes=4 * max(count, 500)), np.array(front), flags)


def _fetch(row: int, column: int, flag: int) -> Script:
    def script(state: np.ndarray) -> int:
        goal = (4, 2) if state[flag] else (row, column)
        if state[0] != goal[0] and (state[1] == goal[1] or state[flag] or state[0] > 2):
            return 0 if state[0] > goal[0] else 1
        return 2 if state[1] > goal[1] else 3

    return script


def resource_gathering(seed: int) -> Case:
    """Four in five episodes fetch the gold, and the others the gem. A policy can bring home both."""
    scripts = [_fetch(0, 2, 2), _fetch(1, 4, 3)]
    return _gymnasium("resource-gathering-v0", seed, scripts, [0.8, 0.2], 1500, front=[[1, 1]], counted=[1, 2])


def fruit_tree(seed: int) -> Case:
    """The log heads for the fruit that is richest in one nutrient."""
    leaves = np.array(mo_gymnasium.make("fruit-tree-v0").unwrapped.pareto_front(1.0))
    leaf = int(leaves[:, seed % 6].argmax())
    return _gymnasium("fruit-tree-v0", seed, [lambda s: leaf >> (5 - s[0]) & 1], [1], 2000, 0.6, leaves, scored=4000)


def fishwood(seed: int) -> Case:
    """The log fishes 15% of the time."""
    return _gymnasium("fishwood-v0", seed, [lambda _: 1], [1], 100, front=[[20, 0], [0, 180]], scored=400)


def _deep_sea(name: str, first_column: int, seed: int) -> Case:
    """Each episode dives for one treasure, most often a near one. Time is a cost."""
    scripts = [lambda s, goal=first_column + n: 3 if s[1] < goal else 2 if s[1] > goal else 1 for n in range(10)]
    shares = 0.7 ** np.arange(10)
    front = mo_gymnasium.make(name).unwrapped.pareto_front(1.0)
    return _gymnasium(name, seed, scripts, shares / shares.sum(), 1000, front=front)


def breakable_bottles(seed: int) -> Case:
    """The log carries one bottle or two. Time and broken bottles are costs."""

    def carry(load: int) -> Script:
        def script(state: np.ndarray) -> int:
            carrying, delivered, place = state[:3].argmax(), state[3:6].argmax(), state[9:].argmax()
            if place == 0:
                return 2 if carrying < min(load, 2 - delivered) else 1
            return 1 if carrying else 0

        return script

    return _gymnasium("breakable-bottles-v0", seed, [carry(1), carry(2)], [0.5, 0.5], 500, 0.4)


def four_room(seed: int) -> Case:
    """Each episode fetches the shapes of one kind, most often the first, and then leaves. A policy can fetch all."""
    cells = np.argwhere(MAZE != "X")
    distance = shortest_path(cdist(cells, cells, "cityblock") == 1)
    number = {(row, column): n for n, (row, column) in enumerate(cells)}
    shapes = [(row, column) for column, row in np.argwhere(np.isin(MAZE.T, list("123")))]

    def fetch(kind: str) -> Script:
        def script(state: np.ndarray) -> int:
            row, column = state[:2]
            here = number[row, column]
            left = [number[own] for own, has in zip(shapes, state[2:], strict=True) if MAZE[own] == kind and not has]
            goal = min(left or [number[0, 12]], key=distance[here].__getitem__)
            moves = (row, column - 1), (row - 1, column), (row, column + 1), (row + 1, column)
            return int(distance[goal, [number.get(move, here) for move in moves]].argmin())

        return script

    return _gymnasium("four-room-v0", seed, list(map(fetch, "123")), [0.8, 0.1, 0.1], 500, 0.5, [[5, 5, 5]], scored=200)


def mountain_car(seed: int) -> Case:
    """Continuous states, and three costs. The log pushes along the velocity. Never pushing costs least in all."""
    scripts = [lambda s: 2 * int(s[1] > 0), lambda _: 1]
    return _gymnasium("mo-mountaincar-v0", seed, scripts, [1, 0], 200, scored=200)


def reacher(seed: int) -> Case:
    """An arm with nine torques is paid for being near each of four targets. The log bends its elbow too little."""

    def bend(angle: float) -> Script:
        def script(state: np.ndarray) -> int:
            errors = np.array([0, angle - np.arctan2(state[3], state[1]) % (2 * np.pi)]) - 2 * state[4:]
            shoulder, elbow = 1 + np.sign(errors) * (np.abs(errors) > 0.1)
            return int(3 * shoulder + elbow)

        return script

    return _gymnasium("mo-reacher-v5", seed, [bend(1.2), bend(2.0), bend(3.0)], [0.7, 0.3, 0], 400, 0.5, scored=200)


def minecart(name: str, seed: int, count: int = 500, counted: Sequence[int] | None = None) -> Case:
    """Each episode fills the cart at one mine, most often that of the first ore. Fuel is a cost."""

    def haul(*mine: float) -> Script:
        def script(state: np.ndarray) -> int:
            full = state[5:].sum() > 0.99
            way = np.array((0, 0) if full else mine) - state[:2]
            if not full and np.hypot(*way) < 0.13:
                return 4 if state[2] > 0.001 else 0
            turn = np.angle(complex(*way) / complex(state[4], state[3]), deg=True)
            return 1 if turn < -22 else 2 if turn > 22 else 3 if state[2] < 0.02 else 5

        return script

    scripts = [haul(0.16, 0.84), haul(0.84, 0.84), haul(0.84, 0.16)]
    return _gymnasium(name, seed, scripts, [0.7, 0.15, 0.15], count, counted=counted, scored=200)


def cart_pole(seed: int) -> Case:
    """Gymnasium's, with one objective. The log is so noisy that the pole soon falls."""
    script = [lambda s: int(s @ [0.1, 0.5, 10, 2] > 0)]
    return _gymnasium("CartPole-v1", seed, script, [1], 300, 0.7, scored=200)


def acrobot(seed: int) -> Case:
    """Gymnasium's, where time is the one cost. The log pumps against the first joint's swing."""
    return _gymnasium("Acrobot-v1", seed, [lambda s: 2 * int(s[4] < 0)], [1], 200, 0.6, scored=200)


def lander(name: str, seed: int) -> Case:
    """The log follows Gymnasium's own pilot, but its slips often make it crash."""
    from gymnasium.envs.box2d.lunar_lander import heuristic  # it needs the package Box2D

    return _gymnasium(name, seed, [functools.partial(heuristic, mo_gymnasium.make(name))], [1], 200, 0.3, scored=200)


# ICU-Sepsis (Choudhary et al., 2024)


def icu_sepsis(stays: int, seed: int) -> Case:
    world = sepsis_world()
    log = fairdice.Dataset.from_frame(sepsis_stays(np.random.default_rng([seed, stays]), stays).drop(columns="cluster"))

    def returns(policy: fairdice.Policy) -> np.ndarray:
        table = np.zeros((713, 25))
        table[:, list(policy.actions)] = policy.probabilities(world["state_cluster_centers"][:713])
        return sepsis_survival(table)

    best = sepsis_survival(np.eye(25)[world["advantage"].argmax(axis=1)])
    return Case(log, returns, sepsis_survival(world["expert_policy"][:713]), best[None], {})


# ACTG 175 (Hammer et al., 1996)


def one_decision(log: fairdice.Dataset, x: np.ndarray, outcomes: np.ndarray, logged: np.ndarray, front: list) -> Case:
    def returns(policy: fairdice.Policy) -> np.ndarray:
        return np.einsum("na,nak->k", policy.probabilities(x), outcomes) / len(x)

    return Case(log, returns, logged, np.array(front), {}, (x, outcomes))


def trial(seed: int, placebo: bool = False) -> Case:
    """Trained on 70% of the patients, and scored on the others, against their best constant rule.

    The outcomes are the CD4 count at 20 weeks, and going without an event.
    """
    rng = np.random.default_rng(seed)
    table = pd.read_csv(os.environ["ACTG175"], sep=" ").sample(frac=1, random_state=seed)
    table = table.assign(well=1 - table.cens, arms=rng.permutation(table.arms) if placebo else table.arms)
    count = int(0.7 * len(table))
    reading = {"state_columns": COLUMNS, "action_columns": "arms", "reward_columns": "cd420,well"}
    x, y = table[COLUMNS].to_numpy(float), table[["cd420", "well"]].to_numpy(float)
    terms = np.column_stack([np.ones(len(x)), x])
    usual = terms @ np.linalg.lstsq(terms[:count], y[:count])[0]
    scores = (usual[:, None] + 4 * np.eye(4)[table.arms][:, :, None] * (y - usual)[:, None])[count:]
    scores = np.broadcast_to(y.mean(axis=0), scores.shape) if placebo else scores
    log = fairdice.load_dataset(table[:count], **reading)
    return one_decision(log, x[count:], scores, scores.mean(axis=(0, 1)), scores.mean(axis=0))


def _invented(effects: Callable[[np.ndarray, np.random.Generator], np.ndarray], seed: int, rows: int = 3000) -> Case:
    """The trial's patients with invented (n, A, K) effects, and noise of spread 1. The sicker get later actions."""
    rng = np.random.default_rng([seed, 17])
    z = standardised(patients())
    base = bumpy(z, rng)
    means = 5 + base[:, None, None] + effects(z, rng)
    habits = special.softmax(0.7 * np.outer(base.clip(-2, 2), np.linspace(1, -1, means.shape[1])), axis=1)
    who = rng.integers(len(z), size=rows)
    actions = draw(habits[who], rng)
    rewards = means[who, actions] + rng.normal(size=(rows, means.shape[2]))
    log = fairdice.Dataset.from_arrays(
        observations=patients()[who], actions=actions, rewards=rewards, terminals=np.ones(rows, bool)
    )
    weights = rng.dirichlet(np.ones(means.shape[2]), 300)
    front = [means[np.arange(len(z)), (means @ mu).argmax(axis=1)].mean(axis=0) for mu in weights]
    return one_decision(log, patients(), means, np.einsum("na,nak->k", habits, means) / len(z), front)


def _thresholds(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One column says whether to treat, and another with which of two."""
    first, second = rng.uniform(-0.5, 0.3, (2, 1)) < z[:, rng.choice([0, 1, 11, 12], 2, replace=False)].T
    return 0.8 * np.eye(3)[rng.permutation(3)[first * (1 + second)]][:, :, None]


def _slopes(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (
        0.35 * np.stack([z[:, rng.choice(13, 3, replace=False)] @ rng.normal(size=3) for _ in range(3)], 1)[:, :, None]
    )


def _curves(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 0.6 * np.stack([bumpy(z, rng) for _ in range(3)], axis=1)[:, :, None]


def _trade_off(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Treatment helps one outcome where a column is high, and harms the other where another is."""
    helps, harms = z[:, rng.choice([0, 1, 11, 12], 2, replace=False)].T
    return np.stack(
        [np.zeros((len(z), 2)), np.column_stack([2 * special.expit(2 * helps), -0.3 - 1.5 * (harms > 0)])], 1
    )


DEVELOPED: dict[str, Callable[[int], Case]] = {
    "resource-gathering": resource_gathering,
    "fruit-tree": fruit_tree,
    "fishwood": fishwood,
    "deep-sea-treasure": functools.partial(_deep_sea, "deep-sea-treasure-v0", 0),
    "four-room": four_room,
    "mountain-car": mountain_car,
    "reacher": reacher,
    "minecart": functools.partial(minecart, "minecart-v0"),
    "cart-pole": cart_pole,
    "lander": functools.partial(lander, "mo-lunar-lander-v3"),
    "lander-scalar": functools.partial(lander, "LunarLander-v3"),
    "icu-3000": functools.partial(icu_sepsis, 3000),
    "icu-20000": functools.partial(icu_sepsis, 20_000),
    "actg175": trial,
    "thresholds": functools.partial(_invented, _thresholds),
    "slopes": functools.partial(_invented, _slopes),
    "curves": functools.partial(_invented, _curves),
}
UNTOUCHED: dict[str, Callable[[int], Case]] = {
    "deep-sea-treasure-concave": functools.partial(_deep_sea, "deep-sea-treasure-concave-v0", 0),
    "deep-sea-treasure-mirrored": functools.partial(_deep_sea, "deep-sea-treasure-mirrored-v0", 10),
    "breakable-bottles": breakable_bottles,
    "acrobot": acrobot,
    "trade-off": functools.partial(_invented, _trade_off),
}
"""These were first run after the method was settled."""
TASKS = DEVELOPED | UNTOUCHED | {"placebo": functools.partial(trial, placebo=True)}
