"""Worlds with few states and three goals, whose model is known: MO-Four-Rooms and the Random MOMDP."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from fairdice.base.errors import InputError
from fairdice.data.task import ActionSpace, Task
from fairdice.envs.parameters import numbers, whole
from fairdice.envs.world import Act, Agent, Outcome, World, WorldEnv, draw
from fairdice.maths.shares import largest_remainder

_ROOMS_SIDE = 13
_MOST_WALKS = 200_000_000
_WALKS_AT_ONCE = 50_000


class FiniteWorld(World):
    """Entering goal i pays the i-th unit vector, and ends the episode. An observation is the state, one-hot."""

    width = 10_000
    evaluation_episodes = 2000

    def __init__(
        self,
        transitions: np.ndarray,
        start: int,
        goals: Sequence[int] | np.ndarray,
        discount: float,
        horizon: int,
        layout: np.ndarray,
    ) -> None:
        """`transitions` is (S, A, S). `layout` is a grid of states to draw them in, with -1 for none."""
        self.transitions = transitions
        self.start = start
        self.discount = discount
        self._layout = layout
        states, choices, _ = transitions.shape
        self.horizon = whole("horizon", horizon)
        self.action_space = spaces.Discrete(choices)
        self.observations = np.eye(states, dtype=np.float32)
        self.pays = self.observations[:, list(goals)]
        """(S, K) on entering each state."""
        self.ends = np.asarray(self.pays.any(axis=1))
        self._successors = np.argsort(-transitions, axis=2)[:, :, : (transitions > 0).sum(axis=2).max()]
        self._chances = np.take_along_axis(transitions, self._successors, axis=2)
        self.task = Task(
            (states,), ActionSpace(labels=tuple(range(choices))), tuple(f"goal_{i}" for i in range(len(goals)))
        )
        named = {"start": start, **dict(zip(self.task.objectives, goals, strict=True))}
        self.marks = {name: np.argwhere(layout == state)[0].tolist() for name, state in named.items()}

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._rng = np.random.default_rng(list(seeds))
        self.time = 0
        self.state = np.full(len(seeds), self.start)
        return self.observations[self.state]

    def move(self, rng: np.random.Generator, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return self._successors[state, action, draw(rng, self._chances[state, action])]

    def follow(self, actions: np.ndarray) -> np.ndarray:
        return self.move(self._rng, self.state, actions)

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        self.state = state = self.follow(actions)
        self.time += 1
        return Outcome(
            self.observations[state], self.pays[state], self.ends[state], np.full(len(state), self.time >= self.horizon)
        )

    def evaluate(self, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For (S, A) probabilities, the expected returns, discounted returns and (S,) visits within the horizon."""
        chain = np.einsum("sa,sat->st", policy, self.transitions) * ~self.ends[:, None]
        where = [np.asarray(self.observations[self.start], float)]
        for _ in range(self.horizon):
            where.append(where[-1] @ chain)
        paid = np.array(where[1:]) @ self.pays
        return paid.sum(axis=0), self.discount ** np.arange(self.horizon) @ paid, np.sum(where, axis=0)

    def laid_out(self, by_state: np.ndarray) -> np.ndarray:
        return np.where(self._layout < 0, np.nan, by_state[self._layout])


class FourRooms(FiniteWorld):
    def __init__(self, slip: float = 0.1, horizon: int = 50) -> None:
        side = _ROOMS_SIDE
        slip = numbers("slip", slip, most=1)
        wall = np.ones((side, side), bool)
        wall[1:-1, 1:-1] = False
        wall[:, 6] = wall[6, :6] = wall[7, 7:] = True
        wall[[3, 10, 6, 7], [6, 6, 2, 9]] = False
        cells: np.ndarray = np.arange(side * side)
        aims = (cells[:, None] + [-side, side, -1, 1]) % len(cells)  # up, down, left, right
        sure = np.eye(len(cells))[np.where(wall.ravel()[aims], cells[:, None], aims)]
        grid = cells.reshape(side, side)
        transitions = (1 - slip) * sure + slip * sure.mean(axis=1, keepdims=True)
        goals = grid[[10, 2, 10], [2, 10, 10]]
        super().__init__(transitions, grid[2, 2], goals, 0.99, horizon, np.where(wall, -1, grid))

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._script: np.ndarray | None = None
        return super().reset(seeds)

    def follow(self, actions: np.ndarray) -> np.ndarray:
        """An episode repeats its chosen walk, slips and all, for as long as its actions are that walk's."""
        if self._script is None:
            return super().follow(actions)
        self._on_script &= actions == self._script[:, self.time, 0]
        return np.where(self._on_script, self._script[:, self.time, 1], super().follow(actions))

    def _walks(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Random walks as (n, horizon, 2) actions and successors, and the state in which each stopped."""
        walks = rng.integers(4, size=(_WALKS_AT_ONCE, self.horizon, 2), dtype=np.uint8)
        state = np.full(_WALKS_AT_ONCE, self.start)
        for time in range(self.horizon):
            state = np.where(self.ends[state], state, self.move(rng, state, walks[:, time, 0]))
            walks[:, time, 1] = state
        return walks, state

    def _successful(self, rng: np.random.Generator, shares: Sequence[float]) -> Act:
        wanted = largest_remainder(np.array([shares], float), len(self.state))[0]
        chosen = []
        chances = self.evaluate(np.full(self.transitions.shape[:2], 0.25))[0]
        if (wanted > chances * _MOST_WALKS).any():
            raise InputError("Random walks hardly ever reach some goal within this horizon. Raise it.")
        while wanted.any():
            walks, last = self._walks(rng)
            for goal, arrived in enumerate(self.pays[last].T > 0):
                chosen.append(walks[arrived][: wanted[goal]])
                wanted[goal] -= len(chosen[-1])
        self._script = script = rng.permutation(np.concatenate(chosen)).astype(int)
        self._on_script = np.ones(len(script), bool)
        return lambda *_: script[:, self.time, 0]

    def agents(self) -> dict[str, Agent]:
        return {
            "balanced": Agent(
                "random walks that reach the goals equally often", lambda rng: self._successful(rng, [1] * 3)
            ),
            "biased": Agent(
                "random walks that reach the goals in unequal shares",
                lambda rng, first=80, second=10, third=10: self._successful(rng, [first, second, third]),
            ),
        }


class RandomMomdp(FiniteWorld):
    """50 states, with 4 actions of 4 successors each. `seed` fixes the instance."""

    def __init__(self, seed: int = 0, horizon: int = 50) -> None:
        rng = np.random.default_rng(whole("seed", seed, 0))
        transitions = np.zeros((50, 4, 50))
        successors = rng.random(transitions.shape).argsort(axis=2)[:, :, :4]
        np.put_along_axis(transitions, successors, rng.dirichlet(np.ones(4), (50, 4)), axis=2)
        super().__init__(
            transitions, 0, list(1 + rng.choice(49, 3, replace=False)), 0.95, horizon, np.arange(50).reshape(5, 10)
        )

    def agents(self) -> dict[str, Agent]:
        def start(rng: np.random.Generator, optimal: float = 0.5) -> Act:
            q = np.zeros(self.transitions.shape[:2])
            for _ in range(300):
                q = self.transitions @ np.where(self.ends, 1, self.discount * q.max(axis=1))
            count = len(self.state)
            return lambda *_: np.where(
                rng.random(count) < optimal, q.argmax(axis=1)[self.state], rng.integers(4, size=count)
            )

        return {"amateur": Agent("the best action for the summed reward half the time, else a random one", start)}


class FiniteEnv(WorldEnv):
    def __init__(self, name: str, **keywords: Any) -> None:
        world = {"FourRooms": FourRooms, "RandomMOMDP": RandomMomdp}[name](**keywords)
        super().__init__(world, spaces.Box(0, 1, world.task.observation_shape), spaces.Box(0, 1, (3,)))
