"""Tasks for `benchmark_default.py` with one decision, few rows and weak effects: ACTG 175's patients, invented care.

The outcomes are of the kinds that real tables hold, and some practices are good already. Each seed draws another world.
"""

import functools
from collections.abc import Callable

import numpy as np
from default_tasks import Case, one_decision
from evidence_worlds import bumpy, draw, patients, standardised
from scipy import special

import fairdice

ROWS = 2000
Outcome = Callable[[np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""From an (n, 1) prognosis and (n, A) effects, to the (n, A) mean outcomes and a draw of each."""
Practice = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the same, to (n, A) chances."""


def _measures(base: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    means = 8 + base + 0.2 * effects
    return means, rng.normal(means)


def _takings(base: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A quarter buy, for an amount that is in proportion to a skewed size."""
    buys = special.expit(-1.2 + 0.5 * effects)
    return np.exp(base) * buys, np.exp(base) * (rng.random(buys.shape) < buys) * rng.gamma(4, 1 / 4, buys.shape)


def _events(base: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About a tenth have one."""
    chances = special.expit(-2.7 + base + 0.6 * effects)
    return chances, 1.0 * (rng.random(chances.shape) < chances)


def _counts(base: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    means = np.exp(0.7 * base + 0.2 * effects)
    return means, 1.0 * rng.poisson(means * rng.gamma(4, 1 / 4, means.shape))


def _bills(base: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pareto's tail, with no finite variance."""
    means = np.exp(0.4 * base + 0.2 * effects.clip(-2, 2))
    return means, means * (1 + rng.pareto(1.6, means.shape)) * 0.6 / 1.6


def _slips(base: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Three measures have lost their decimal point."""
    means, drawn = _measures(base, 1.5 * effects, rng)
    drawn[:3] *= 100
    return means, drawn


def _disasters(base: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The first action mostly does better. One time in 200 it costs so much that it is worse on average."""
    first = np.arange(effects.shape[1]) == 0
    means, drawn = _measures(base, effects, rng)
    return means - 0.3 * first, drawn + first * (0.3 - 120 * (rng.random(drawn.shape) < 0.005))


def _by_prognosis(base: np.ndarray, effects: np.ndarray, sharpness: float = 0.7) -> np.ndarray:
    return special.softmax(sharpness * base * np.linspace(1, -1, effects.shape[1]), axis=1)


def _informed(base: np.ndarray, effects: np.ndarray) -> np.ndarray:
    return special.softmax(effects + np.log(_by_prognosis(base, effects)), axis=1)


def _by_rule(base: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """The informed practice's likeliest action, but for a random one in a fifth of the rows."""
    count = effects.shape[1]
    return 0.8 * np.eye(count)[_informed(base, effects).argmax(axis=1)] + 0.2 / count


def _case(outcome: Outcome, practice: Practice, seed: int) -> Case:
    rng = np.random.default_rng([seed, 29])
    z = standardised(patients())
    base = bumpy(z, rng).clip(-2.5, 2.5)[:, None]
    effects = np.column_stack([bumpy(z, rng) for _ in range(rng.integers(2, 5))])
    habits = practice(base, effects)
    who = rng.integers(len(z), size=ROWS)
    actions = draw(habits[who], rng)
    rewards = outcome(base[who], effects[who], rng)[1][np.arange(ROWS), actions]
    log = fairdice.Dataset.from_arrays(
        observations=patients()[who], actions=actions, rewards=rewards, terminals=np.ones(ROWS, bool)
    )
    means = outcome(base, effects, rng)[0][:, :, None]
    logged = np.einsum("na,nak->k", habits, means) / len(z)
    return one_decision(log, patients(), means, logged, [means.max(axis=1).mean(axis=0)])


TASKS: dict[str, Callable[[int], Case]] = {
    "table-takings": functools.partial(_case, _takings, _by_prognosis),
    "table-events": functools.partial(_case, _events, _by_prognosis),
    "table-counts": functools.partial(_case, _counts, _by_prognosis),
    "table-bills": functools.partial(_case, _bills, _by_prognosis),
    "table-slips": functools.partial(_case, _slips, _by_prognosis),
    "table-disasters": functools.partial(_case, _disasters, _by_prognosis),
    "table-lopsided": functools.partial(_case, _measures, functools.partial(_by_prognosis, sharpness=2.5)),
    "table-informed": functools.partial(_case, _measures, _informed),
    "table-rule": functools.partial(_case, _measures, _by_rule),
}
