"""Users' own Gymnasium environments, beside tables that stand for them."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from helpers import read_rows

import fairdice
from fairdice.data.task import ActionSpace, Measuring, Task
from fairdice.envs.catalogue import make_world
from fairdice.evaluation.front import score_front

STAMP = 1.7e9


class Echo(gymnasium.Env):
    """It pays its action to the north, and shows a time stamp."""

    observation_space = spaces.Dict(need=spaces.Box(0, 1), clock=spaces.Box(0, np.inf, dtype=np.float64))
    reward_space = spaces.Box(0, 3, (2,))
    objective_names = ("north", "south")

    def __init__(self, whole=False):
        self.action_space = spaces.Box(0, 3, dtype=np.int64) if whole else spaces.Box(0.1, 0.3, dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"need": np.ones(1, np.float32), "clock": STAMP + self.np_random.integers(2, size=1)}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.reset()[0], np.append(action, 1), True, False, {}


gymnasium.register("Echo-v0", Echo)


@pytest.mark.parametrize(("whole", "given", "taken"), [(True, 0.9999999, 1), (False, 0.3, 0.3)])
def test_an_action_that_float32_has_rounded_is_still_the_one_meant(whole, given, taken):
    world = make_world("Echo-v0", {"whole": whole})
    world.reset([0])
    assert world.step(np.full((1, 1), given, np.float32), np.ones(1, bool)).reward[0, 0] == taken


def test_collecting_keeps_the_seconds_of_a_time_stamp():
    assert {*fairdice.collect("Echo-v0", episodes=20).observations[:, 0].tolist()} == {STAMP, STAMP + 1}


@pytest.mark.parametrize(
    ("states", "rewards", "flag"),
    [
        (["state_clock", "state_need"], ["reward_south", "reward_north"], "--reward_columns"),
        (["state_need", "state_clock"], ["reward_north", "reward_south"], "--state_columns"),
    ],
)
def test_columns_with_the_environments_names_in_another_order_are_refused(states, rewards, flag):
    table = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 0.3, (20, 5)), columns=[*states, "action", *rewards])
    table.to_csv("log.csv", index=False)
    with pytest.raises(fairdice.InputError, match=f"{flag} in the environment's order"):
        fairdice.train("log.csv", env_name="Echo-v0", learner="random")


def test_exact_scores_flip_a_harm_as_the_sampled_ones_do():
    scores = fairdice.train(env_name="MO-RandomMOMDP", learner="random", minimise="goal_2").summary["evaluation"]
    assert scores["exact"]["mean_return"] == pytest.approx(scores["mean_return"], abs=0.04)
    assert scores["exact"]["mean_return"][2] < -0.04


def test_a_front_with_a_cost_is_measured_from_that_costs_reference_point():
    """From (0, -10), the points (2, -8) and (4, -9) cover 2 x 2 + 2 x 1."""
    task = Task((1,), ActionSpace(labels=(0, 1)), ("gain", "cost"), measuring=Measuring(cost_reference=(0, -10)))
    assert score_front(np.eye(2), np.array([[4.0, -9], [2, -8]]), np.ones(2), task)["hypervolume"] == 6


@pytest.mark.parametrize("names", [("action2", "action1"), ("action0", "action1")])
def test_advice_bears_the_number_of_its_own_column_or_says_which_it_is(cli, names):
    doses = np.random.default_rng(0).random((50, 2)) + np.array([0, 100])
    pd.DataFrame(doses, columns=names).assign(state=1.0, reward=1.0).to_csv("log.csv", index=False)
    cli("train --dataset log.csv --learner random --out run")
    printed = cli("act run --dataset log.csv --out advice.csv").err
    renamed = names[0] == "action2"
    assert (float(read_rows("advice.csv")[0]["policy_action1"]) > 50) == renamed
    assert ("stand for action0, action1" in printed) != renamed
