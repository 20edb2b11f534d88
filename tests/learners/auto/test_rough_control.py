"""A probe that must touch down softly. Its contacts are too rough for a polynomial."""

import numpy as np

import fairdice
from fairdice.config.auto import AutoConfig
from fairdice.data.store import build_store
from fairdice.learners.auto.compare.control import Predictable, how_predictable

LIMIT = 120


def fly(choose, count, seed):
    """The state is the height, the speed, and whether it touches. It bounces, and ends in a crash or at rest."""
    rng = np.random.default_rng(seed)
    state = np.column_stack([rng.uniform(0.8, 1.2, count), rng.uniform(-0.3, 0, count), np.zeros(count)])
    going, rows = np.ones(count, bool), []
    for time in range(LIMIT):
        thrust = choose(state, rng)
        speed = state[:, 1] - 0.05 + 0.1 * thrust
        height = state[:, 0] + 0.1 * speed
        touches = height <= 0
        crashes = touches & (speed < -0.35)
        ends = crashes | (touches & (state[:, 2] > 0) & (rng.random(count) < 0.2))
        after = np.column_stack([height.clip(0), np.where(touches, -rng.uniform(0, 1, count) * speed, speed), touches])
        paid = 10 * (ends & ~crashes) - 10 * crashes - 0.03 * thrust + 3 * (np.abs(state[:, 1]) - np.abs(after[:, 1]))
        rows.append((state, thrust, paid, after, ends, ~ends & (time == LIMIT - 1), going))
        state, going = after, going & ~ends
    *parts, kept = (np.stack(own, axis=1) for own in zip(*rows, strict=True))
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return fairdice.Dataset.from_arrays(**{key: own[kept] for key, own in zip(keys, parts, strict=True)})


def pilot(slips):
    def choose(state, rng):
        brakes = state[:, 1] < -0.18 - 0.6 * state[:, 0]
        return np.where(rng.random(len(state)) < slips, rng.integers(2, size=len(state)), brakes)

    return choose


def gain(choose):
    return fly(choose, 1000, 9).returns().mean() - fly(pilot(0.5), 1000, 9).returns().mean()


def test_the_policy_lands_as_the_pilot_would_without_slips():
    """Held-out episodes cannot score so long a step from the log. So rollouts judge, rough as it is."""
    data = fly(pilot(0.5), 200, 10)
    store = build_store(data)
    assert how_predictable(store, store.to_dataset(), AutoConfig()) == Predictable.PARTLY
    quick = {"front_points": 0, "planning_rounds": 0, "imitation_rounds": 1, "ensemble": 1, "dice_shares": ()}
    run = fairdice.train(data, **quick)
    actor = run.policy.start(1000, seed=0)
    true = gain(lambda x, _: actor.act(x))
    low, high = run.summary["auto"]["interval"]
    assert run.summary["auto"]["route"] == "rollouts" and true > 0.9 * gain(pilot(0)) and low < true < high
