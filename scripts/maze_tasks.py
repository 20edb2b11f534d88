"""Worlds without chance for `benchmark_default.py`. Gymnasium's Taxi (Dietterich, 2000), and mazes of our own."""

import functools
from collections.abc import Callable, Sequence

import gymnasium
import numpy as np
from default_tasks import Case

import fairdice

State = tuple[int, ...]
Step = Callable[[State, int], tuple[State, Sequence[float], bool]]
_SIDE = 7
_COINS = 6
_WAYS = (0, 1), (1, 0), (0, -1), (-1, 0)


class World:
    """All that `step` reaches from the `firsts`, as tables. The last state is the end."""

    def __init__(self, step: Step, firsts: Sequence[State], choices: int, limit: int) -> None:
        states = list(firsts)
        number = {state: n for n, state in enumerate(states)}
        following, rewards = [], []
        for state in states:
            for after, reward, ended in (step(state, action) for action in range(choices)):
                if not ended and number.setdefault(after, len(states)) == len(states):
                    states.append(after)
                following.append(-1 if ended else number[after])
                rewards.append(reward)
        self.states = np.array([*states, states[0]], float)
        self.following = np.reshape(following + [-1] * choices, (-1, choices)) % len(self.states)
        self.rewards = np.pad(rewards, [(0, choices), (0, 0)]).reshape(*self.following.shape, -1).astype(float)
        self.firsts = len(firsts)
        self.limit = limit

    def best(self, rewards: np.ndarray, noise: float = 0) -> np.ndarray:
        """(S, A) chances, for (S, A) rewards."""
        q = rewards
        for _ in range(self.limit):
            q = rewards + 0.999 * q.max(axis=1)[self.following]
        return (1 - noise) * np.eye(q.shape[1])[q.argmax(axis=1)] + noise / q.shape[1]

    def returns(self, policy: np.ndarray) -> np.ndarray:
        value = 0 * self.rewards[:, 0]
        for _ in range(self.limit):
            value = np.einsum("sa,sak->sk", policy, self.rewards + value[self.following])
        return value[: self.firsts].mean(axis=0)

    def case(self, habits: Sequence[np.ndarray], episodes: int, rng: np.random.Generator) -> Case:
        """The episodes take turns among the `habits`."""
        rows = []
        for episode in range(episodes):
            state = rng.integers(self.firsts)
            for time in range(self.limit):
                action = rng.choice(self.following.shape[1], p=habits[episode % len(habits)][state])
                after = self.following[state, action]
                ended = after == len(self.states) - 1
                cut = time == self.limit - 1 and not ended
                rows.append((self.states[state], action, self.rewards[state, action], self.states[after], ended, cut))
                if ended:
                    break
                state = after
        keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
        log = fairdice.Dataset.from_arrays(**dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True)))
        weights = rng.dirichlet(np.ones(self.rewards.shape[2]), 8)
        front = np.array([self.returns(self.best(self.rewards @ mu)) for mu in weights])
        logged = np.mean([self.returns(own) for own in habits], axis=0)
        return Case(log, lambda policy: self.returns(policy.probabilities(self.states)), logged, front, {})


def taxi(seed: int, episodes: int = 300) -> Case:
    """The state is a row, a column, the passenger's place and the destination. Half of the log's actions are random."""
    env = gymnasium.make("Taxi-v4").unwrapped

    def step(state: State, action: int) -> tuple[State, Sequence[float], bool]:
        ((_, after, reward, ended),) = env.P[env.encode(*state)][action]
        return tuple(env.decode(after)), [reward], ended

    world = World(step, [tuple(env.decode(own)) for own in np.flatnonzero(env.initial_state_distrib)], 6, 200)
    return world.case([world.best(world.rewards[:, :, 0], 0.5)], episodes, np.random.default_rng(seed))


def maze(seed: int, door: bool = False, bag: int = _COINS, noise: float = 0.3) -> Case:
    """Coins of two kinds lie among walls. Three episodes in four fetch the first kind, and then leave.

    A `door` before the exit opens only with a key. One coin more than the `bag` holds ends the episode at a cost.
    """
    rng = np.random.default_rng([seed, 23])
    inner = [(row, column) for row in range(_SIDE) for column in range(_SIDE - 1) if row or column]
    walls = {own for own in inner if own[0] % 2 and own[1] % 2 and rng.random() < 0.7}
    free = [own for own in inner if own not in walls]
    things = [free[n] for n in rng.permutation(len(free))[: _COINS + door]]
    way_out = (_SIDE - 1, _SIDE - 1)

    def step(state: State, action: int) -> tuple[State, Sequence[float], bool]:
        place = (state[0] + _WAYS[action][0], state[1] + _WAYS[action][1])
        if place == way_out and (state[-1] or not door):
            return state, [1, 1], True
        if place not in (*free, (0, 0)):
            return state, [0, 0], False
        held = [own or int(place == thing) for own, thing in zip(state[2:], things, strict=True)]
        found = np.subtract(held, state[2:])[:_COINS].reshape(2, -1).sum(axis=1)
        return (state, [-1, -1], True) if sum(held[:_COINS]) > bag else ((*place, *held), found, False)

    world = World(step, [(0,) * (2 + len(things))], len(_WAYS), 100)
    return world.case([world.best(world.rewards[:, :, kind], noise) for kind in (0, 0, 0, 1)], 200, rng)


TASKS: dict[str, Callable[[int], Case]] = {
    "taxi": taxi,
    "maze": maze,
    "maze-tidy": functools.partial(maze, noise=0.1),
    "maze-door": functools.partial(maze, door=True),
    "maze-bag": functools.partial(maze, bag=5),
}
