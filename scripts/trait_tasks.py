"""Tasks for `benchmark_default.py` in which each person has a lasting trait that no column records.

The decisions follow only the state, so nothing is confounded. But the state holds earlier outcomes, which the actions
move and which stand in for the trait. The best known policy is a constant rule or a threshold on one entry.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from default_tasks import Case
from scipy import special

import fairdice

_SCORED = 20_000
Choose = Callable[[np.ndarray], np.ndarray]
Step = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From everyone's actions to their rewards and next states."""
Start = Callable[[int, np.random.Generator], tuple[np.ndarray, Step]]
"""From a count of people to their first states, and what follows."""


class Panel(NamedTuple):
    start: Start
    people: int
    steps: int
    leaning: float
    """The log-odds of an action rise by this with the state's first entry."""


def customers(count: int, rng: np.random.Generator, trait: float, habit: float) -> tuple[np.ndarray, Step]:
    """The state is the recency and the frequency of purchases in six weeks. A coupon tempts, but takes 38% off."""
    keen = trait * rng.normal(size=count) - 1
    past = rng.logistic(size=(count, 6)) < keen[:, None]

    def state() -> np.ndarray:
        return np.column_stack([np.where(past.any(axis=1), past.argmax(axis=1), 6), past.sum(axis=1)])

    def step(coupon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        buys = rng.logistic(size=count) < keen + 0.7 * coupon + habit * (past[:, :3].sum(axis=1) - 1)
        past[:] = np.column_stack([buys, past[:, :-1]])
        return buys * rng.lognormal(3, 0.35, count) * (1 - 0.38 * coupon), state()

    return state(), step


def accounts(count: int, rng: np.random.Generator, noise: float) -> tuple[np.ndarray, Step]:
    """The state is the season, the last sale, all sales so far and the week. A call sells 0.8 more, and costs 1.1."""
    size = 4 + rng.normal(size=count)
    state = np.column_stack([rng.normal(size=count), size + noise * rng.normal(size=count), np.zeros((count, 2))])

    def step(call: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        season, _, total, week = state.T
        sale = size + 0.5 * season + 0.8 * call + noise * rng.normal(size=count)
        state[:] = np.column_stack([0.8 * season + 0.6 * rng.normal(size=count), sale, total + sale, week + 1])
        return sale - 1.1 * call, state.copy()

    return state.copy(), step


def patients(count: int, rng: np.random.Generator, causal: float) -> tuple[np.ndarray, Step]:
    """Frailty raises a marker, and a costly drug lowers that. The marker causes this share of the harm."""
    frailty, age = rng.normal(size=(2, count))
    marker = frailty + 0.7 * rng.normal(size=count)

    def step(drug: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        health = 5 - causal * marker - (1 - causal) * frailty - 0.3 * age - 0.25 * drug + rng.normal(size=count)
        marker[:] = (marker + frailty - drug) / 2 + 0.2 + 0.6 * rng.normal(size=count)
        return health, np.column_stack([marker, age])

    return np.column_stack([marker, age]), step


def workers(count: int, rng: np.random.Generator) -> tuple[np.ndarray, Step]:
    """The state is only the day's demand. Overtime pays at once, and then tires for weeks."""
    skill, tired, demand = rng.normal(size=(3, count))

    def step(overtime: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        output = 5 + skill + 0.2 * demand + 0.5 * (overtime - tired + rng.normal(size=count))
        tired[:] = 0.9 * tired + 0.25 * (overtime - 0.5) + 0.3 * rng.normal(size=count)
        demand[:] = rng.normal(size=count)
        return output, demand[:, None].copy()

    return demand[:, None].copy(), step


def panel(world: Panel, seed: int) -> Case:
    def play(choose: Choose, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """(count, steps, ...) states, actions, rewards and next states."""
        state, step = world.start(count, rng)
        rows = []
        for _ in range(world.steps):
            action = 1 * choose(state)
            reward, following = step(action)
            rows.append((state, action, reward, following))
            state = following
        return [np.stack(own, axis=1) for own in zip(*rows, strict=True)]

    def mean(choose: Choose) -> np.ndarray:
        return play(choose, _SCORED, np.random.default_rng(0))[2].sum(axis=1).mean(keepdims=True)

    def practice(x: np.ndarray) -> np.ndarray:
        return rng.random(len(x)) < special.expit(world.leaning * x[:, 0] - 0.4)

    rng = np.random.default_rng([seed, 43])
    x, actions, rewards, following = map(np.concatenate, play(practice, world.people, rng))
    log = fairdice.Dataset.from_arrays(
        observations=x,
        actions=actions,
        rewards=rewards,
        next_observations=following,
        timeouts=np.arange(len(x)) % world.steps == world.steps - 1,
    )
    cuts = [(entry, cut) for entry in range(min(2, x.shape[1])) for cut in (-np.inf, 0, 1, 2, 3, np.inf)]
    rules = [mean(lambda x, e=entry, c=cut, s=side: (x[:, e] > c) == s) for entry, cut in cuts for side in (0, 1)]
    return Case(log, lambda policy: mean(policy.start(_SCORED, seed=0).act), mean(practice), np.array(rules), {})


_WORLDS = {
    "coupons": Panel(functools.partial(customers, trait=1.2, habit=0), 1000, 24, 0.1),
    "coupons-short": Panel(functools.partial(customers, trait=1.2, habit=0), 3000, 6, 0.1),
    "coupons-habit": Panel(functools.partial(customers, trait=0.8, habit=0.6), 1000, 24, 0.1),
    "calls": Panel(functools.partial(accounts, noise=1), 600, 12, 0.4),
    "calls-steady": Panel(functools.partial(accounts, noise=0.3), 150, 50, 0.4),
    "surrogate": Panel(functools.partial(patients, causal=0), 600, 10, 0.7),
    "marker": Panel(functools.partial(patients, causal=0.8), 600, 10, 0.7),
    "overtime": Panel(workers, 300, 30, 0.3),
}
TASKS = {f"trait-{name}": functools.partial(panel, world) for name, world in _WORLDS.items()}
