"""A value means to a policy what it meant in training, however it arrives."""

import warnings
from pathlib import Path

import gymnasium
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from gymnasium import spaces
from helpers import read_rows
from scipy import stats

import fairdice
from fairdice import Dataset, InputError
from fairdice.actors.policy import Policy
from fairdice.data.task import ActionSpace
from fairdice.diagnostics.extent import find_extent
from fairdice.envs.catalogue import make_world
from fairdice.extend import Actor, Decision


class Echo(Actor):
    """Its action is the observation, as the policy read it."""

    kind = "test-echo"

    def step(self, memory, inputs):
        return memory, Decision(inputs.observation)


class Repeat(Actor):
    """Takes the last action again, and at first the position of the person's group."""

    kind = "test-repeat"

    @property
    def reads(self):
        return frozenset({"last_action", "groups"})

    @property
    def needs_memory(self):
        return True

    def step(self, memory, inputs):
        action = inputs.groups[:, 0] if inputs.last_action is None else inputs.last_action
        return memory, Decision(action, jnp.eye(3)[action])


def table(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"id": range(rows), "action": np.arange(rows) + 0.5, "reward": 1.0, **columns})


def echoing(frame, **settings):
    Path("log.csv").write_text(frame.to_csv(index=False))
    Policy(Echo(), fairdice.load_dataset("log.csv", **settings).task, {}).save("policy.safetensors")
    return fairdice.load_policy("policy.safetensors")


def act(cli, text, *flags, status=0):
    Path("new.csv").write_text(text)
    printed = cli("act policy.safetensors --dataset new.csv --out out.csv", *flags, status=status)
    return printed.err if status else read_rows("out.csv")


@pytest.mark.parametrize("wards", [["07", "7", "A", "B", "C"], ["007", "1.50", "A", "B", "C"]])
def test_a_code_alone_is_the_code_that_it_was_among_the_others(cli, wards):
    policy = echoing(table(state_ward=wards))
    for ward, expected in zip(wards, np.eye(5).tolist(), strict=True):
        (row,) = act(cli, f"state_ward\n{ward}\n")
        assert [float(row[f"policy_action{entry}"]) for entry in range(1, 6)] == expected
        for given in (pd.DataFrame({"state_ward": [ward]}), {"state_ward": ward}, [{"STATE_WARD": ward}]):
            assert policy.act(given).tolist() == [expected]


def test_a_number_stands_for_a_code_only_if_one_code_has_its_value():
    seven = pd.DataFrame({"state_ward": [7]})
    assert echoing(table(state_ward=["007", "A", "B"])).act(seven).tolist() == [[1, 0, 0]]
    with pytest.raises(InputError, match="Pass it as text"):
        echoing(table(state_ward=["07", "7", "A", "B", "C"])).act(seven)


def test_a_lone_cell_keeps_the_logs_decimal_mark(cli):
    Path("log.csv").write_text("id;state_a;state_b;action;reward\n1;0,5;1.250;0,5;1\n2;2;3;1,5;1\n")
    Policy(Echo(), fairdice.load_dataset("log.csv").task, {}).save("policy.safetensors")
    (row,) = act(cli, "state_b;state_a\n1.250;1,250\n")
    assert (float(row["policy_action1"]), float(row["policy_action2"])) == (1.25, 1250)


NUMBER_TYPES = ["int8", "uint64", "float16", "Int64", "Float32", "object", "string", "category", "Sparse[float]"]


@pytest.mark.parametrize("kind", [*NUMBER_TYPES, "int32[pyarrow]", pd.ArrowDtype(pa.decimal128(22, 2))], ids=str)
def test_every_usual_column_type_gives_the_same_numbers_and_categories(kind):
    column = pd.Series([3, 0, 7]).astype(kind)
    frame = table(state_x=column, state_kind=column, z=column)
    dataset = Dataset.from_frame(frame, category_columns="state_kind")
    expected = [[3, 0, 1, 0], [0, 1, 0, 0], [7, 0, 0, 1]]
    assert dataset.observations.tolist() == expected and dataset.groups.tolist() == [[1], [0], [2]]
    policy = echoing(table(state_x=[3, 0, 7], state_kind=[3, 0, 7]), category_columns="state_kind")
    assert policy.act(frame).tolist() == expected


@pytest.mark.parametrize("missing", [None, pd.NA, np.nan])
def test_a_lone_missing_state_is_filled_and_not_dropped(missing):
    frame = table(state_x=[1.0, None, 5.0], action=["a", "b", "a"])
    policy = fairdice.train(Dataset.from_frame(frame, missing="carry"), learner="random").policy
    assert policy.start(1).act(pd.DataFrame({"state_x": [missing]}))[0] in ("a", "b")


@pytest.fixture
def repeating():
    frame = table(state_x=[1, 2, 3], z=["07", "7", "x"], action=["01", "1", "wait"])
    dataset = Dataset.from_frame(frame, action_type="discrete")
    Policy(Repeat(), dataset.task, {}).save("policy.safetensors")
    return fairdice.load_policy("policy.safetensors")


@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pd.Categorical, lambda own: pd.array(own, "string")])
def test_groups_and_last_actions_in_any_container(repeating, holder):
    actor = repeating.start(2, sensitive=holder(["7", "07"]))
    assert actor.act([[1], [1]]).tolist() == ["1", "01"]
    assert actor.act([[1], [1]], holder(["01", "wait"])).tolist() == ["01", "wait"]


@pytest.mark.parametrize("missing", [None, pd.NA, np.nan])
def test_a_missing_group_or_last_action_is_named(repeating, missing):
    with pytest.raises(InputError, match="'z' is missing in row 1"):
        repeating.start(2, sensitive=["x", missing])
    actor = repeating.start(2, sensitive=["x", "x"])
    actor.act([[1], [1]])
    with pytest.raises(InputError, match="last_actions is missing in row 0"):
        actor.act([[1], [1]], pd.Series([missing, "wait"], dtype=object))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,z,state_x\n1,07,1\n2,x,1\n", ["01", "wait"]),
        ("z,state_x\n7,1\n", ["1"]),
        ("id,z,state_x,action,reward\n1,x,1,01,1\n2,7,1,,\n1,x,1,1,1\n1,x,1,,\n", ["wait", "1", "01", "1"]),
        ("id,z,state_x,action\n1,x,1,\n1,x,1,01\n1,x,1,1\n", ["wait", "01", "1"]),
    ],
    ids=["new people", "one person", "last rows await a decision", "PyCFRL's layout"],
)
def test_people_who_await_a_decision(cli, repeating, text, expected):
    assert [row["policy_action"] for row in act(cli, text)] == expected


def test_a_history_with_a_gap_or_no_actions_is_refused(cli, repeating):
    assert "histories need action" in act(cli, "id,z,state_x\n1,x,1\n1,x,2\n", status=2)
    assert "row 3" in act(cli, "id,z,state_x,action\n1,x,1,1\n1,x,2,\n1,x,2,\n", status=2)


class Desk(gymnasium.Env):
    observation_space = spaces.Dict(
        {"queue": spaces.Box(0, 9, (2,)), "day": spaces.Discrete(3), "note": spaces.Text(2)}
    )
    action_space = spaces.MultiDiscrete([2, 3])
    reward_space = spaces.Box(0, 9, (2,))

    def reset(self, *, seed=None, options=None):
        return {"queue": np.float32([4, 5]), "day": 2, "note": "a"}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.reset()[0], action + 1.0, True, False, {}


gymnasium.register("Desk-v0", Desk)


def test_dictionary_observations_go_by_their_keys():
    world = make_world("Desk-v0")
    Policy(Echo(), world.task.replace(actions=ActionSpace(low=(0,), high=(1,))), {}).save("p")
    policy = fairdice.load_policy("p")
    expected = [[0, 0, 1, ord("a"), 0, 4, 5]]
    assert world.reset([0]).tolist() == expected
    for given in ([Desk().reset()[0]], {"note": ["a"], "queue": [[4, 5]], "day": [2]}, jnp.array(expected)):
        assert policy.act(given).tolist() == expected
    with pytest.raises(InputError, match=r"\['queue'\] is needed"):
        policy.act({"note": ["a"], "day": [2]})


def test_pairs_of_actions_go_from_a_simulator_to_a_policy_and_back():
    run = fairdice.train(env_name="Desk-v0", learner="fairdice-tabular", beta=1e-3, episodes=60, eval_episodes=3)
    assert run.policy.act([Desk().reset()[0]]).tolist() == [[1, 2]]
    assert run.summary["evaluation"]["mean_return"] == [2, 3]


@pytest.fixture
def uniform():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 400)
    frame = table(state_age=age, state_years=age - 20 + rng.normal(size=400), action=np.arange(400) % 4)
    policy = fairdice.train(Dataset.from_frame(frame), learner="random").policy
    policy.save("policy.safetensors")
    return policy


def test_people_served_one_at_a_time_get_the_policy_that_was_scored(cli, uniform):
    served = [uniform.start(1).act([[50, 30]])[0] for _ in range(400)]
    assert stats.chisquare(np.bincount(served, minlength=4)).pvalue > 1e-9
    assert len({uniform.start(1, seed=5).act([[50, 30]])[0] for _ in range(20)}) == 1
    person = "state_age,state_years\n50,30\n"
    assert len({act(cli, person)[0]["policy_action"] for _ in range(16)}) > 1
    assert len({act(cli, person, "--seed 5")[0]["policy_action"] for _ in range(8)}) == 1


def test_a_person_outside_the_log_is_pointed_out(cli, uniform):
    rows = act(cli, "state_age,state_years\n50,30\n140,30\n25,55\n")
    assert [row["policy_outside"] for row in rows] == ["", "state_age", "a combination of values"]
    with pytest.warns(UserWarning, match="outside what the training log covered"):
        uniform.probabilities([[140, 30]])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        uniform.start(1).act([[50, 30]])


@pytest.mark.parametrize("draw", ["normal", "lognormal", "poisson"])
def test_few_fresh_people_of_the_logs_own_kind_are_outside(draw):
    logged, fresh = getattr(np.random.default_rng(0), draw)(size=(2, 2000, 10))
    assert find_extent(logged).outside(fresh).mean() < 0.01


def test_one_hot_actions_are_scored_as_their_positions_would_be():
    rng = np.random.default_rng(0)
    group = np.arange(200) % 2
    action = rng.integers(3, size=200)
    state = group + rng.normal(size=200)
    arrays = {"observations": state, "rewards": action * state, "sensitive": group, "terminals": np.ones(200, bool)}
    scores = []
    for actions in (action, np.eye(3)[action]):
        dataset = Dataset.from_arrays(**arrays, actions=actions)
        run = fairdice.train(dataset, learner="fqi-unaware", q_model="linear", cf_model="linear", holdout=0.5)
        scores.append([run.summary["offline"][name] for name in ("cf_metric", "value")])
    assert scores[0][0] > 0 and scores[1] == pytest.approx(scores[0])


def test_act_warns_if_a_policy_that_looks_back_lacks_the_first_steps_or_their_order(cli):
    log = table(state=np.arange(12.0), step=[1, 2, 3] * 4, group=["a"] * 6 + ["b"] * 6)
    log = log.assign(id=np.arange(12) // 3, action=[0, 1, 2] * 4)
    Policy(Repeat(), fairdice.load_dataset(log, sensitive_columns="group").task, {}).save("policy.safetensors")

    def warned(frame, flags=""):
        frame.to_csv("new.csv", index=False)
        Path("out.csv").unlink(missing_ok=True)
        return cli(f"act policy.safetensors --dataset new.csv --out out.csv {flags}").err

    assert "Warning" not in warned(log) + warned(log[log.step == 1])
    assert "4 of 4 people begin" in " ".join(warned(log[log.step == 3]).split())
    assert "no time column" in warned(log.drop(columns="step"))
    latest = log[log.step == 3].drop(columns="step")
    assert "Each person has one row" in warned(latest)
    assert "Warning" not in warned(latest, "--episode_end terminal")
