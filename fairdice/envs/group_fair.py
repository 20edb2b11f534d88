"""MO-GroupFair (Adema et al., TMLR 2026): 100 people in 5 groups, where groups that are ahead get better offers."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from fairdice.data.task import ActionSpace, Task
from fairdice.diagnostics.coverage import ONE_ACTION_PER_STATE
from fairdice.envs.parameters import numbers, whole
from fairdice.envs.world import UNIFORM, Agent, Outcome, World, WorldEnv

ENV_NAME = "fairdice/MO-GroupFair-v0"
PEOPLE = 100
GROUPS = 5
OPTIONS = 7
_DRAWS = np.random.RandomState(42).choice(GROUPS, size=(PEOPLE, 3))
MEMBERSHIP = (_DRAWS[None] == np.arange(GROUPS)[:, None, None]).sum(axis=2).astype(np.float64)
"""(groups, people): how many of a person's three memberships are in each group."""


class GroupFair(World):
    width = 1000
    evaluation_episodes = 400  # few episodes bias the welfare of 100 mean returns downwards

    def __init__(self, horizon: int = 500, reward_shift: float = 0.0) -> None:
        """`reward_shift` is added to every reward, and declared, so that scores are of the unshifted ones."""
        self._shift = float(numbers("reward_shift", reward_shift, (), -np.inf))
        self.horizon = whole("horizon", horizon)
        self.action_space = spaces.Discrete(OPTIONS)
        people = tuple(f"person_{person}" for person in range(PEOPLE))
        self.task = Task((OPTIONS * GROUPS,), ActionSpace(labels=tuple(range(OPTIONS))), people, env_name=ENV_NAME)
        if self._shift:
            self.task = self.task.replace(reward_offset=(self._shift,) * PEOPLE, reward_scale=(1.0,) * PEOPLE)

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._rng = np.random.default_rng(list(seeds))
        self._time = 0
        self._lead = np.zeros((len(seeds), GROUPS))
        return self._make_offers()

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        shares = self._offers[np.arange(len(actions)), actions]
        self._lead += shares / 10
        self._time += 1
        ended = np.full(len(actions), self._time >= self.horizon)
        return Outcome(
            self._make_offers(), (shares @ MEMBERSHIP + self._shift).astype(np.float32), np.zeros_like(ended), ended
        )

    def agents(self) -> dict[str, Agent]:
        biased = Agent("the best option for group 0", lambda _: favour_first_group, (ONE_ACTION_PER_STATE,))
        return {"amateur": UNIFORM, "expert": biased, "biased": biased}

    def _make_offers(self) -> np.ndarray:
        # A lagging group's draw may underflow to 0, but the leader's concentration is at least 1, so the sum cannot.
        concentration = 1 + 1e-4 + np.tanh(self._lead - self._lead.mean(axis=1, keepdims=True))
        draws = self._rng.standard_gamma(concentration[:, None], (len(concentration), OPTIONS, GROUPS))
        self._offers = draws / draws.sum(axis=2, keepdims=True) + 1e-8
        return self._offers.reshape(len(draws), -1).astype(np.float32)


class GroupFairEnv(WorldEnv):
    def __init__(self, horizon: int = 500, reward_shift: float = 0.0) -> None:
        world = GroupFair(horizon, reward_shift)
        rewards = (reward_shift, reward_shift + 3)
        super().__init__(world, spaces.Box(0, 1, (OPTIONS * GROUPS,)), spaces.Box(*rewards, (PEOPLE,)))


def favour_first_group(observations: np.ndarray, *_: object) -> np.ndarray:
    """The `expert` behaviour: always the option that is best for group 0."""
    return observations.reshape(-1, OPTIONS, GROUPS)[:, :, 0].argmax(axis=1)
