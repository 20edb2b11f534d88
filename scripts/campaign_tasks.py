"""Tasks for `benchmark_default.py` whose states are a few categories, and do not show what earlier offers left behind.

The state is a customer's segment and the day of the week. Each day there is an offer or none. Sales are counts.
The best known policy makes offers every day to some segments, and never to the others.
"""

import functools
from typing import NamedTuple

import numpy as np
from default_tasks import Case
from scipy import special

import fairdice

_SEGMENTS = 4
_WEEK = 7
_SCORED = 20_000


class Campaign(NamedTuple):
    people: int
    days: int
    at_once: float
    """What an offer adds to that day's sales, in the mean segment."""
    later: float
    """And to all later days' together."""
    decay: float = 0.8
    annoys: float = 0
    """The daily chance of leaving for good, of one who has had an offer every day."""
    favoured: float = 0
    """How far a hidden half of the customers lie above the others: in sales, and in the log-odds of an offer."""


def campaign(world: Campaign, seed: int) -> Case:
    rng = np.random.default_rng([seed, 41])
    base = rng.uniform(3, 5, (_SEGMENTS, 1)) + rng.uniform(0, 1, _WEEK)
    at_once = world.at_once * rng.permutation(np.linspace(0.25, 1.75, _SEGMENTS))
    habits = rng.uniform(0.2, 0.6, (_SEGMENTS, 1)) * np.ones(_WEEK)
    states = np.hstack([np.eye(_SEGMENTS).repeat(_WEEK, axis=0), np.tile(np.eye(_WEEK), (_SEGMENTS, 1))])

    def play(chances: np.ndarray, count: int, chance: np.random.Generator) -> list[np.ndarray]:
        """(count, days) states' numbers, offers, expected sales, who leaves, and who was still there."""
        segment = np.arange(count) % _SEGMENTS
        hidden = world.favoured * (np.arange(count) // _SEGMENTS % 2 - 0.5)
        favour = hidden * (chances is habits)
        memory = np.zeros(count)
        there = np.ones(count, bool)
        rows = []
        for day in np.arange(world.days) % _WEEK:
            offer = 1 * (chance.random(count) < special.expit(special.logit(chances[segment, day]) + favour))
            sales = base[segment, day] + hidden + at_once[segment] * offer + world.later * memory
            leaves = chance.random(count) < world.annoys * memory**2
            rows.append((segment * _WEEK + day, offer, sales, leaves, there))
            memory = world.decay * memory + (1 - world.decay) * offer
            there = there & ~leaves
        return [np.stack(own, axis=1) for own in zip(*rows, strict=True)]

    def mean(chances: np.ndarray) -> np.ndarray:
        _, _, sales, _, there = play(chances, _SCORED, np.random.default_rng(0))
        return np.sum(sales * there, axis=1).mean(keepdims=True)

    def returns(policy: fairdice.Policy) -> np.ndarray:
        return mean(policy.probabilities(states)[:, 1].reshape(_SEGMENTS, _WEEK))

    *columns, there = play(habits, world.people, rng)
    number, offers, sales, leaves = (own[there] for own in columns)
    last = np.nonzero(there)[1] == world.days - 1
    log = fairdice.Dataset.from_arrays(
        observations=states[number],
        actions=offers,
        rewards=rng.poisson(sales),
        terminals=leaves,
        timeouts=last & ~leaves,
    )
    rules = [np.outer(at_once > least, np.ones(_WEEK)) for least in (-np.inf, *at_once)]
    return Case(log, returns, mean(habits), np.array([mean(own) for own in rules]), {})


_WORLDS = {
    "fatigue": Campaign(600, 28, at_once=0.8, later=-1.5),
    "stockpiling": Campaign(1000, 14, at_once=1, later=-1.2, decay=0.3),
    "slow-fatigue": Campaign(200, 140, at_once=0.6, later=-2, decay=0.97),
    "goodwill": Campaign(600, 28, at_once=-0.5, later=1.2),
    "churn": Campaign(1500, 28, at_once=0.5, later=0, annoys=0.1),
    "favourites": Campaign(600, 28, at_once=-0.2, later=0, favoured=1.5),
    "no-memory": Campaign(600, 28, at_once=0.3, later=0),
}
TASKS = {f"campaign-{name}": functools.partial(campaign, world) for name, world in _WORLDS.items()}
