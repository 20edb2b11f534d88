"""Small tasks whose best policies can be worked out by hand."""

import numpy as np

from fairdice import Dataset


def episodes(observations, actions, rewards, finals=None):
    """From (E, T, ...) arrays. With `finals` the episodes are cut off there, and otherwise they really end."""
    count, steps = actions.shape[:2]
    last, flat = np.arange(count * steps) % steps == steps - 1, lambda x: x.reshape(count * steps, *x.shape[2:])
    ends = (
        {"terminals": last}
        if finals is None
        else {
            "timeouts": last,
            "next_observations": flat(np.concatenate([observations[:, 1:], finals[:, None]], axis=1)),
        }
    )
    return Dataset.from_arrays(observations=flat(observations), actions=flat(actions), rewards=flat(rewards), **ends)


def safe_or_risky(luck, seed, count=3000):
    """Action 0 pays 0.5. Action 1 pays 3 in a tenth of cases and 0.05 otherwise, at once or through the next state.

    The last entry of an observation is noise, by which a learner could memorise the lucky rows.
    """
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=(count, 1 if luck == "reward" else 2))
    outcome = np.where(actions[:, 0] == 0, 1, 2 + (rng.random(count) < 0.1))
    rewards, states = np.zeros((*actions.shape, 2)), np.stack([0 * outcome, outcome], axis=1)[:, : actions.shape[1]]
    rewards[:, -1] = np.array([0, 0.5, 0.05, 3])[outcome, None]
    return episodes(np.concatenate([np.eye(4)[states], rng.normal(size=(*states.shape, 1))], axis=2), actions, rewards)


def turns(count=400, steps=6):
    """One state. Each action pays 1 to its own objective, so an episode is fairest if it takes each three times."""
    actions = np.random.default_rng(0).choice(2, (count, steps), p=[0.7, 0.3])
    return episodes(np.ones((count, steps, 1)), actions, np.eye(2)[actions])


def take_turns(policy, count=200, steps=6):
    """(count, 2) returns."""
    actor, action, returns = policy.start(count, seed=0), None, 0
    for _ in range(steps):
        action = actor.act(np.ones((count, 1)), action, None if action is None else np.eye(2)[action])
        returns = returns + np.eye(2)[action]
    return returns


def drive(act, count, pay, steps=30, seed=0):
    """A cart whose speed moves halfway to each action. Returns its states, actions, rewards and final states."""
    speed, rows = np.random.default_rng(seed).uniform(0, 0.1, (count, 1)), []
    for _ in range(steps):
        action = np.clip(act(speed), -1, 1)
        rows.append((speed, action, pay(speed, action)))
        speed = (speed + action) / 2
    return *(np.stack(part, axis=1) for part in zip(*rows, strict=True)), speed


def speed_and_thrift(speed, action):
    """At a steady speed v the product of the two is v (1 - v^2), which is largest at v = 0.577."""
    return np.hstack([speed, 1 - action**2])


def drivers(speeds, pay=speed_and_thrift):
    """A log in which each episode holds a speed of its own."""
    rng = np.random.default_rng(1)
    return episodes(*drive(lambda x: speeds[:, None] + 0.03 * rng.normal(size=x.shape), len(speeds), pay))


def driven(policy, pay=speed_and_thrift):
    """(200, 2) returns."""
    return drive(policy.start(200).act, 200, pay, seed=2)[2].sum(axis=1)


def stock(seed, worth=0.0, count=60, steps=300, seen=True):
    """Action 1, logged a tenth of the time, pays 1 more and adds 0.1 to a stock that decays by 0.5% a step.

    Each step also pays `worth` times the stock, and noise. The log holds the stock near 2, and may not have `seen` it.
    """
    rng, level, rows = np.random.default_rng(seed), np.full(count, 2.0), []
    for _ in range(steps):
        action = 1 * (rng.random(count) < 0.1)
        rows.append((seen * level[:, None], action, (5 + action + worth * level + rng.normal(size=count))[:, None]))
        level = 0.995 * level + 0.1 * action
    return episodes(*(np.stack(part, axis=1) for part in zip(*rows, strict=True)), seen * level[:, None])


def inventory(order, count, steps, seed=0):
    """(E, T, ...) states, orders and profits, and the final states. A state is the stock and the mean demand, near 2.

    A unit costs 1.5, sells for 3, and costs 0.15 a step to keep. No more than 15 fit in.
    """
    rng, rows = np.random.default_rng(seed), []
    state = np.column_stack([rng.uniform(0, 6, count), rng.uniform(1, 3, count)])
    for _ in range(steps):
        action = order(state, rng)
        held = np.minimum(state[:, 0] + action, 15)
        sold = np.minimum(held, rng.gamma(4, state[:, 1] / 4))
        rows.append((state, action, 3 * sold - 1.5 * action - 0.15 * (held - sold)))
        state = np.column_stack([held - sold, np.clip(0.2 + 0.9 * state[:, 1] + 0.2 * rng.normal(size=count), 0.3, 5)])
    return *(np.stack(part, axis=1) for part in zip(*rows, strict=True)), state


def orders_too_little(state, rng):
    usual = np.round(1.5 - state[:, 0]).clip(0).astype(int)
    return np.where(rng.random(len(state)) < 0.3, rng.integers(5, size=len(state)), usual)


def visits(seed, act, effect=lambda actions: 0 * actions, people=300, steps=8, seen=True):
    """A prognosis that is a rough function of six lasting columns drives the care, and the outcome of every step.

    The log may not have `seen` them. `act` takes it as (E, T), with a generator.
    `effect` takes the actions. The prognosis is returned too.
    """
    rng = np.random.default_rng(seed)
    x = np.repeat(rng.normal(size=(people, 1, 6)), steps, axis=1)
    prognosis = np.sin(2 * x[..., 0]) + (x[..., 1] > 0.3) + x[..., 2] * x[..., 3] / 2
    actions = act(prognosis, rng)
    rewards = 5 + prognosis + effect(actions).reshape(people, steps) + rng.normal(size=prognosis.shape)
    return episodes(
        np.concatenate([seen * x, rng.normal(size=(people, steps, 1))], axis=2), actions, rewards
    ), prognosis


def treats_the_well(prognosis, rng):
    return 1 * (rng.logistic(size=prognosis.shape) < prognosis)
