"""Tasks for `benchmark_default.py` in which care acts through other channels than the next reward.

The patients are ACTG 175's, and the rest is invented anew for each seed. The state is their columns and a marker.
A rough prognosis drives both the outcome and the choice among three levels of care: -1, 0 and 1.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from default_tasks import Case
from dose_tasks import GRADED
from evidence_worlds import bumpy, patients, standardised
from scipy import special

import fairdice

_SCORED = 20_000

Care = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (n,) patients and their (n, D) states to actions."""


class Course(NamedTuple):
    """A patient responds to care with the sign of one column, unless all respond `alike`."""

    people: int
    steps: int
    pays: float = 0
    """What a level of care adds to the step's outcome."""
    moves: float = 0
    """And to the marker."""
    hides: float = 0
    """And to the last outcome, with no trace in the state."""
    marker_pays: Callable[[np.ndarray], np.ndarray] = lambda marker: 0.5 * marker
    risk: Callable[[np.ndarray], np.ndarray] = np.zeros_like
    """From the marker to the chance of dying."""
    only_last: bool = False
    """Whether the other steps have no outcome."""
    alike: bool = False


def course(world: Course, seed: int) -> Case:
    rng = np.random.default_rng([seed, 31])
    z = standardised(patients())
    base = bumpy(z, rng)
    responds = np.where(world.alike | (z[:, rng.choice(GRADED)] > 0), 1, -1)

    def logged(who: np.ndarray, state: np.ndarray) -> np.ndarray:
        sickness = -(base[who] + state[:, -1]).clip(-2, 2) / 2
        return (np.outer(sickness, [-1, 0, 1]) + rng.gumbel(size=(len(who), 3))).argmax(axis=1)

    def raising(limit: float) -> Care:
        return lambda who, state: 1 + responds[who] * np.where(state[:, -1] < limit, 1, -1)

    def play(care: Care, count: int, chance: np.random.Generator) -> list[np.ndarray]:
        """(count, steps, ...) states, actions, outcomes, ends, and who was still alive."""
        who = chance.integers(len(z), size=count)
        marker = chance.normal(size=count)
        given = np.zeros(count)
        alive = np.ones(count, bool)
        rows = []
        for step in range(world.steps):
            last = step == world.steps - 1
            state = np.column_stack([patients()[who], marker])
            action = care(who, state)
            dose = (action - 1) * responds[who]
            given += dose
            outcome = 5 + base[who] + world.marker_pays(marker) + world.pays * dose + chance.normal(size=count)
            outcome = outcome + world.hides * given if last else outcome * (not world.only_last)
            ends = (chance.random(count) < world.risk(marker)) | last
            rows.append((state, action, outcome, ends, alive))
            marker = 0.8 * marker + world.moves * dose + 0.6 * chance.normal(size=count)
            alive = alive & ~ends
        return [np.stack(own, axis=1) for own in zip(*rows, strict=True)]

    def mean(care: Care) -> np.ndarray:
        *_, outcomes, _, alive = play(care, _SCORED, np.random.default_rng(0))
        return np.sum(outcomes * alive, axis=1).mean(keepdims=True)

    def returns(policy: fairdice.Policy) -> np.ndarray:
        acting = policy.start(_SCORED, seed=0)
        return mean(lambda _, state: acting.act(state))

    *columns, alive = play(logged, world.people, rng)
    states, actions, outcomes, ends = (own[alive] for own in columns)
    log = fairdice.Dataset.from_arrays(observations=states, actions=actions, rewards=outcomes, terminals=ends)
    front = np.array([mean(raising(limit)) for limit in (-1, -0.5, 0, 0.5, 1, 1.5, np.inf)])
    return Case(log, returns, mean(logged), front, {})


def _frail(marker: np.ndarray) -> np.ndarray:
    return special.expit(-3 - 0.5 * marker)


def _toxic(marker: np.ndarray) -> np.ndarray:
    return special.expit(-7 + 2.5 * marker)


_WORLDS = {
    "deaths": Course(200, 15, pays=0.25, risk=_frail),
    "marker": Course(400, 8, moves=0.15, only_last=True),
    "survival": Course(400, 10, moves=0.15, risk=_frail),
    "target": Course(300, 10, moves=0.4, marker_pays=lambda marker: -np.abs(marker - 0.5)),
    "hidden": Course(1000, 3, hides=0.2, only_last=True),
    "toxic": Course(300, 15, pays=0.3, moves=0.4, marker_pays=np.zeros_like, risk=_toxic, alike=True),
    "placebo": Course(200, 15, risk=_frail),
    "marker-placebo": Course(400, 8, moves=0.3, marker_pays=np.zeros_like, only_last=True),
}
TASKS = {f"course-{name}": functools.partial(course, world) for name, world in _WORLDS.items()}
