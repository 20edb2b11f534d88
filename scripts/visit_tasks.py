"""Tasks for `benchmark_default.py` over several visits: ACTG 175's patients, with invented care and outcomes.

Each seed draws another world. A prognosis that is a rough function of the columns drives both the care and the outcome.
Care also moves a marker, which the later outcomes follow.
"""

import functools
from collections.abc import Callable

import numpy as np
from default_tasks import Case
from dose_tasks import GRADED
from evidence_worlds import bumpy, patients, standardised

import fairdice

_ROWS = 4000
_SCORED = 5000

Care = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (n,) patients and their (n, D) states to actions."""


def visits(seed: int, doses: int, strength: float = 1, steps: int = 8, apart: bool = False) -> Case:
    """The action is so many continuous `doses`, or with none one of three. At `strength` 0 it does nothing.

    If they lie `apart`, the log gives about 2 or about 8, and a dose between those does harm.
    """
    rng = np.random.default_rng([seed, 29])
    z = standardised(patients())
    base = bumpy(z, rng)
    need = z[:, rng.choice(GRADED)].clip(-2, 2)
    spread = 1 if apart else rng.uniform(0.3, 1)

    def usual(who: np.ndarray, state: np.ndarray) -> np.ndarray:
        return (5 + base[who] + 0.3 * state[:, -1])[:, None]

    def logged(who: np.ndarray, state: np.ndarray) -> np.ndarray:
        if apart:
            return rng.normal(np.where(rng.logistic(size=len(who)) < base[who], 8, 2)[:, None], 0.4)
        if doses:
            return rng.normal(usual(who, state), spread, (len(who), doses))
        return (np.outer(base[who].clip(-2, 2), [-1, 0, 1]) + rng.gumbel(size=(len(who), 3))).argmax(axis=1)

    def best(who: np.ndarray, state: np.ndarray) -> np.ndarray:
        if apart:
            return np.where(need[who, None] > 0, 8.0, 2.0)
        return usual(who, state) + spread * need[who, None] if doses else 2 * (need[who] > 0)

    def play(care: Care, count: int, chance: np.random.Generator) -> list[np.ndarray]:
        """(count, visits, ...) states, actions and outcomes."""
        who = chance.integers(len(z), size=count)
        marker = chance.normal(size=count)
        rows = []
        for _ in range(steps):
            state = np.column_stack([patients()[who], marker])
            action = care(who, state)
            miss = action - best(who, state)
            effect = strength * (2 * np.exp(-np.mean((miss / spread) ** 2, axis=1) / 4) if doses else miss == 0)
            effect = effect - 2 * np.exp(-((action[:, 0] - 5) ** 2) / 2) if apart else effect
            rows.append((state, action, 5 + base[who] + 0.5 * marker + effect + chance.normal(size=count)))
            marker = 0.7 * marker + 0.3 * effect + 0.5 * chance.normal(size=count)
        return [np.stack(own, axis=1) for own in zip(*rows, strict=True)]

    def mean(care: Care) -> np.ndarray:
        return play(care, _SCORED, np.random.default_rng(0))[2].sum(axis=1).mean(keepdims=True)

    def returns(policy: fairdice.Policy) -> np.ndarray:
        acting = policy.start(_SCORED, seed=0)
        return mean(lambda _, state: acting.act(state))

    states, actions, outcomes = (np.concatenate(own) for own in play(logged, _ROWS // steps, rng))
    ends = np.arange(len(states)) % steps == steps - 1
    log = fairdice.Dataset.from_arrays(observations=states, actions=actions, rewards=outcomes, terminals=ends)
    return Case(log, returns, mean(logged), mean(best)[None], {})


TASKS: dict[str, Callable[[int], Case]] = {
    "visits": functools.partial(visits, doses=0),
    "visits-placebo": functools.partial(visits, doses=0, strength=0),
    "visits-dose": functools.partial(visits, doses=1),
    "visits-dose-placebo": functools.partial(visits, doses=1, strength=0),
    "visits-two-doses": functools.partial(visits, doses=2),
    "visits-apart": functools.partial(visits, doses=1, apart=True),
    "visits-25-apart": functools.partial(visits, doses=1, steps=25, apart=True),
    "visits-25-dose": functools.partial(visits, doses=1, steps=25),
    "visits-1-two-doses": functools.partial(visits, doses=2, steps=1),
}
