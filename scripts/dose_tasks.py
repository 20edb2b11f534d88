"""Tasks for `benchmark_default.py` with one continuous decision: ACTG 175's patients, with invented doses and outcomes.

Each seed draws another world, and what drives the outcome also drives the logged dose.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from default_tasks import Case
from evidence_worlds import bumpy, patients, standardised
from scipy import special

import fairdice

GRADED = [0, 1, 11, 12]  # the columns with many values
_DRAWS = 200
_RARE = 0.01


class Dosing(NamedTuple):
    """For all n patients."""

    practice: Callable[[], np.ndarray]
    """Draws (n,) doses."""
    response: Callable[[np.ndarray], np.ndarray]
    """From (n,) doses to (n, K) mean outcomes."""
    noisy: Callable[[np.ndarray], np.ndarray] | None = None
    """From those to the logged ones, unless that adds standard normal noise."""


Maker = Callable[[np.ndarray, np.ndarray, np.random.Generator], Dosing]
"""From (n, D) standardised columns, and an (n,) prognosis."""


def _case(make: Maker, seed: int, rows: int = 3000) -> Case:
    """The best known policy knows the response, and keeps to the middle 98% of each patient's logged doses."""
    rng = np.random.default_rng([seed, 23])
    z = standardised(patients())
    world = make(z, bumpy(z, rng), rng)
    doses = np.array([world.practice() for _ in range(_DRAWS)])
    means = np.array([world.response(own) for own in doses])
    draw, who = np.divmod(rng.permutation(doses.size)[:rows], len(z))
    noisy = world.noisy or (lambda mean: mean + rng.normal(size=mean.shape))
    log = fairdice.Dataset.from_arrays(
        observations=patients()[who],
        actions=doses[draw, who, None],
        rewards=noisy(means[draw, who]),
        terminals=np.ones(rows, bool),
    )
    low, high = np.quantile(doses, [_RARE, 1 - _RARE], axis=0)
    shown = (doses >= low) & (doses <= high)
    weights = rng.dirichlet(np.ones(means.shape[2]), 100)
    best = (np.where(shown, means @ mu, -np.inf).argmax(axis=0) for mu in weights)
    front = np.array([means[own, np.arange(len(z))].mean(axis=0) for own in best])

    def returns(policy: fairdice.Policy) -> np.ndarray:
        given = (policy.start(len(z), seed=seed).act(patients())[:, 0] for seed in range(10))
        return np.mean([world.response(own) for own in given], axis=(0, 1))

    return Case(log, returns, means.mean(axis=(0, 1)), front, {})


def _normal(mean: np.ndarray, spread: np.ndarray | float, rng: np.random.Generator) -> Callable[[], np.ndarray]:
    return lambda: rng.normal(mean, spread)


def _peak(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """A parabola, whose top is a rough function of the patient."""
    best = 5 + 0.75 * bumpy(z, rng).clip(-2, 2)
    return Dosing(
        _normal(4.7 + 0.4 * base.clip(-2, 2), 1, rng), lambda dose: (8 + base - (dose - best) ** 2 / 4)[:, None]
    )


def _window(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """The drug works only near the right dose, which depends on a number and a flag."""
    best = 5 + z[:, rng.choice(GRADED)].clip(-2, 2) + 1.5 * (z[:, rng.choice([3, 7, 10])] > 0)
    return Dosing(
        _normal(4.5 + 0.6 * base.clip(-2, 2), 1, rng),
        lambda dose: (5 + base + 2 * np.exp(-((dose - best) ** 2) / 4))[:, None],
    )


def _price(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """Each person buys or does not. The outcomes are the revenue and the sale."""
    worth = np.exp(2.3 + 0.2 * base.clip(-2, 2) + 0.25 * z[:, rng.choice(GRADED)].clip(-2, 2))

    def response(price: np.ndarray) -> np.ndarray:
        return special.expit(4 * (1 - price / worth))[:, None] * np.column_stack([price, np.ones(len(z))])

    def noisy(mean: np.ndarray) -> np.ndarray:
        return mean / mean[:, 1:] * (rng.random((len(mean), 1)) < mean[:, 1:])

    return Dosing(lambda: np.round(rng.lognormal(2.2 + 0.1 * base.clip(-2, 2), 0.35), 1), response, noisy)


def _toxicity(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """Half get nothing. The benefit levels off, the harm does not, and each depends on another column."""
    helps, harms = special.expit(2 * z[:, rng.choice(GRADED, 2, replace=False)].T)

    def practice() -> np.ndarray:
        return (rng.random(len(z)) < special.expit(-base)) * rng.uniform(1, 10, len(z))

    def response(dose: np.ndarray) -> np.ndarray:
        return np.column_stack([5 + base + 3 * helps * dose / (dose + 2), 5 - 0.4 * harms * dose])

    return Dosing(practice, response)


def _protocol(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """Doses follow weight closely, and are too high for some and too low for others."""
    usual = 10 + 2 * z[:, 1] + 0.2 * base
    best = usual + 0.5 * np.tanh(z[:, rng.choice([0, 11, 12])]) + 0.2
    return Dosing(_normal(usual, 0.5, rng), lambda dose: (8 + base - (dose - best) ** 2)[:, None])


def _inert(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """The dose does nothing, though it follows the prognosis closely."""
    return Dosing(_normal(5 + base, rng.uniform(0.3, 1), rng), lambda _: 5 + base[:, None])


def _extremes(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """More is better above a threshold, and worse below it."""
    slope = np.where(z[:, rng.choice(GRADED)] > rng.uniform(-0.5, 0.5), 1.5, -1)
    tilt = np.exp(0.3 * base.clip(-2, 2))
    return Dosing(lambda: rng.beta(2 * tilt, 2 / tilt), lambda dose: (5 + base + slope * dose)[:, None])


def _two_regimens(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """Doses are near 2 or near 8. Those between, which nobody got, are harmful."""
    lead = 0.7 * z[:, rng.choice(GRADED)].clip(-2, 2)

    def practice() -> np.ndarray:
        return np.where(rng.random(len(z)) < special.expit(0.7 * base), 8, 2) + rng.uniform(-1, 1, len(z))

    def response(dose: np.ndarray) -> np.ndarray:
        return (8 + base + lead * (dose > 5) - (dose - 5) ** 2 / 30 - 3 * (np.abs(dose - 5) < 1.8))[:, None]

    return Dosing(practice, response)


def _wards(z: np.ndarray, base: np.ndarray, rng: np.random.Generator) -> Dosing:
    """Some patients' doses hardly vary, and others' do. The response is a skewed hill."""
    spread = np.where(z[:, rng.choice([3, 7])] > 0, 0.1, 0.5)
    best = np.exp(1.2 + 0.3 * z[:, rng.choice(GRADED)].clip(-2, 2))
    return Dosing(
        lambda: rng.lognormal(1 + 0.15 * base.clip(-2, 2), spread),
        lambda dose: (5 + base + 4 * dose / best * np.exp(1 - dose / best))[:, None],
    )


DEVELOPED: dict[str, Callable[[int], Case]] = {
    "dose-peak": functools.partial(_case, _peak),
    "dose-window": functools.partial(_case, _window),
    "dose-window-300": functools.partial(_case, _window, rows=300),
    "dose-price": functools.partial(_case, _price),
    "dose-toxicity": functools.partial(_case, _toxicity),
    "dose-protocol": functools.partial(_case, _protocol),
    "dose-placebo": functools.partial(_case, _inert),
}
UNTOUCHED: dict[str, Callable[[int], Case]] = {
    "dose-extremes": functools.partial(_case, _extremes),
    "dose-two-regimens": functools.partial(_case, _two_regimens),
    "dose-wards": functools.partial(_case, _wards),
}
"""These were first run after the method was settled."""
TASKS = DEVELOPED | UNTOUCHED
