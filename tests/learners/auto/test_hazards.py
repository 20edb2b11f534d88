"""Ends that depend on where a step arrives, against hand-worked chances."""

import numpy as np
import pytest

import fairdice
from fairdice.learners.auto.compare.hazards import expected_ends

START, ROAD, BRIDGE, HOME = range(4)


def crossings(falls):
    """A state is a place and one of 12 loads. Home pays 0.9 by the road and 1 by the bridge, and a fall costs 0.1.

    Each load takes the road 40 times. `falls(load)` lists its attempts at the bridge, true for a fall.
    """
    rows = []
    for load in range(12):
        for place, fell in [(ROAD, False)] * 40 + [(BRIDGE, own) for own in falls(load)]:
            rows.append(([START, load], place - ROAD, -0.1 * fell, [place, load], fell))
            rows += [([place, load], 0, 1 if place == BRIDGE else 0.9, [HOME, load], True)] * (not fell)
    keys = ("observations", "actions", "rewards", "next_observations", "terminals")
    return fairdice.Dataset.from_arrays(**dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True)))


def seldom_with_odd_loads(load):
    return [False] * 2 if load % 2 else [True] * 10 + [False] * 28


def ends_of(data):
    cell = np.unique(np.column_stack([data.observations, data.actions]), axis=0, return_inverse=True)[1]
    states = np.unique(np.vstack([data.observations, data.extra_observations]), axis=0, return_inverse=True)[1]
    return expected_ends(data, states, np.arange(len(data)), cell, 2.0)


def test_every_arrival_shares_its_places_chance_and_cost_of_ending():
    """60 falls in 240 attempts."""
    data = crossings(seldom_with_odd_loads)
    ends, luck = ends_of(data)
    place = data.next_observations(np.arange(len(data)))[:, 0].astype(int)
    assert ends == pytest.approx(np.array([0, 0, 0.25, 1])[place])
    assert (data.rewards - luck)[place == BRIDGE] == pytest.approx(-0.025)
    assert not luck[place != BRIDGE].any()


def test_ends_that_depend_on_the_action_stay_as_logged():
    actions = np.arange(400) % 2
    states = np.zeros((400, 1))
    data = fairdice.Dataset.from_arrays(
        observations=states, actions=actions, rewards=np.ones(400), next_observations=states, terminals=actions == 1
    )
    assert (ends_of(data)[0] == actions).all()


def test_a_lucky_crossing_is_not_taken_for_a_safe_one():
    """The bridge is worth 0.725 and the road 0.9, whatever the load."""
    policy = fairdice.train(crossings(seldom_with_odd_loads)).policy
    assert policy.probabilities([[START, load] for load in range(12)])[:, 0].min() > 0.99
