"""Acting: through the Python interface, through `act`, and with learners from outside the package."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, TINY_FLAGS, bandit, command, read_rows, walk

import fairdice
from fairdice import Dataset, InputError
from fairdice.actors.acting import Acting
from fairdice.actors.actor import Actor, Decision
from fairdice.actors.wrappers import CarryMissing, for_raw_inputs
from fairdice.data.store import build_store
from fairdice.data.task import ActionSpace
from fairdice.transforms.missing import fill_missing


class Echo(Actor):
    def step(self, memory, inputs):
        return None, Decision(inputs.observation[:, :2] * 0, inputs.observation)


def test_an_actor_sees_at_decision_time_what_the_learner_saw_in_training():
    arrays = {**walk([6] * 4, [False] * 4), "next_observations": None}
    arrays["observations"][:, :2][np.random.default_rng(0).random((24, 2)) < 0.4] = np.nan
    dataset = Dataset.from_arrays(**arrays, missing="carry")
    filled, defaults = fill_missing(dataset)
    store = build_store(filled, frame_stack=3)
    discrete = store.replace(task=store.task.replace(actions=ActionSpace(labels=(0,))))  # so that Echo's output passes
    acting = Acting(
        CarryMissing(for_raw_inputs(Echo(), discrete), defaults, filled.task.flagged), dataset.task, 4, 0, None, None
    )
    for step in range(6):
        acting.act(arrays["observations"][step::6])
        np.testing.assert_allclose(acting.probabilities, store.rows(np.arange(step, 24, 6)).observation, atol=1e-6)


def test_discrete_actions_are_sampled_with_draws_shared_row_by_row():
    policy = fairdice.train(Dataset.from_arrays(**bandit()), learner="bc", policy_lr=0.02, **TINY).policy
    many, ones = policy.start(2000, seed=1), np.ones((2000, 1))
    first, second = many.act(ones), many.act(ones)
    assert first.mean() == pytest.approx(0.25, abs=0.04) and abs(np.corrcoef(first, second)[0, 1]) < 0.1
    np.testing.assert_array_equal(policy.start(50, seed=1).act(ones[:50]), first[:50])
    assert (policy.start(50, seed=2).act(ones[:50]) != first[:50]).any()
    assert policy.act(ones, sample=True).mean() == pytest.approx(0.25, abs=0.06)
    with pytest.warns(UserWarning, match="This policy is random"):
        assert not policy.act(ones).any()
    for call, message in (
        (lambda: policy.act(np.ones((3, 2))), r"shape \(n, 1\), not \(3, 2\)"),
        (lambda: policy.act([[np.nan]]), "missing"),
        (lambda: many.act(ones[:3]), r"\(3, 1\), but these episodes need \(2000, 1\)"),
        (lambda: policy.start(2, preference=[[1, 2, 3]] * 2), r"\(2, 3\), but 2 episodes of 2 objectives"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_a_policy_file_opens_alone_elsewhere():
    run = fairdice.train(Dataset.from_arrays(**walk()), out="a", **TINY)
    expected = run.policy.act(walk()["observations"])
    Path("a/policy.safetensors").rename("moved.bin")
    Path("a/dataset.npz").unlink()
    np.testing.assert_array_equal(fairdice.load_policy("moved.bin").act(walk()["observations"]), expected)
    Path("moved.bin").write_bytes(Path("moved.bin").read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        fairdice.load_policy("moved.bin")


def clinic(people=80):
    """The logged drug follows the last known pressure, except on the ward `=icu`, where it is always `rest`."""
    rng, rows = np.random.default_rng(0), []
    for person in range(people):
        ward = rng.choice(["home", "=icu"])
        for step in range(4):
            seen = step == 0 or rng.random() < 0.6
            pressure = rng.choice([100, 180]) if seen else pressure  # noqa: F821
            drug = "rest" if ward == "=icu" else "high dose" if pressure > 140 else "low dose"
            rows.append((f"{person:04}", step, pressure if seen else None, ward, drug, 1, "=1+1"))
    return pd.DataFrame(rows, columns=["ID", "step", "state_bp", "state_ward", "action", "reward", "note"]).sample(
        frac=1, random_state=0
    )


def test_a_missing_value_needs_no_history_where_each_person_has_one_decision():
    pressure = np.tile([100, 180, np.nan], 100)
    frame = pd.DataFrame({"state_bp": pressure, "action": ["low", "high", "measure"] * 100, "reward": 1})
    policy = fairdice.train(Dataset.from_frame(frame, missing="carry"), learner="bc", policy_lr=0.02, **TINY).policy
    assert policy.act(frame[:3], sample=False).tolist() == ["low", "high", "measure"]
    visits = Dataset.from_frame(frame.assign(episode=np.arange(300) // 3), missing="carry")
    with pytest.raises(InputError, match="filled from an episode's earlier steps"):
        fairdice.train(visits, learner="random").policy.act(frame[:3])


def test_act_writes_decisions_beside_the_users_rows(cli):
    frame = clinic()
    frame.to_csv("log.csv", index=False)
    cli("train --dataset log.csv --learner bc --missing carry --policy_lr 0.02 --out a", TINY_FLAGS)
    cli("act a --dataset log.csv --out decisions.csv --greedy")
    rows = read_rows("decisions.csv")
    assert [(row["ID"], row["policy_action"]) for row in rows] == list(zip(frame.ID, frame.action, strict=True))
    assert {row["note"] for row in rows} == {"'=1+1"} and "" in {row["state_bp"] for row in rows}

    Path("new.csv").write_text("state_ward;STATE_BP\nhome;180,5\n'=icu;100\n")
    cli("act a --dataset new.csv --out decisions.csv --greedy")
    assert [row["policy_action"] for row in read_rows("decisions.csv")] == ["high dose", "rest"]
    Path("new.csv").write_text("state_ward,state_bp\nhome,1\nmars,1\n")
    assert (
        "'mars' in row 3. The policy knows only =icu, home" in cli("act a --dataset new.csv --out x.csv", status=2).err
    )
    assert "is the input" in cli("act a --dataset log.csv --out log.csv", status=2).err

    policy = fairdice.load_policy("a")
    assert policy.act(pd.DataFrame({"state_bp": [100], "state_ward": ["home"]})).tolist() == ["low dose"]
    with pytest.raises(InputError, match=r"policy\.start"):
        policy.act([[np.nan, 0, 1]])


def test_act_on_arrays_gives_a_table_that_reads_back(cli):
    np.savez("log.npz", **walk())
    policy = fairdice.train("log.npz", out="a", **TINY).policy
    cli("act a --dataset log.npz --out out.csv")
    np.testing.assert_allclose(
        pd.read_csv("out.csv").filter(like="policy_action"), policy.act(walk()["observations"]), atol=1e-6
    )
    np.testing.assert_array_equal(fairdice.load_dataset("out.csv").rewards, walk()["rewards"])


def test_a_learner_from_outside_the_package(cli):
    np.savez("log.npz", **bandit())
    cli("train --dataset log.npz --learner my_learners:MeanReward --sharpness 0.5 --rate 0.2 --out a")
    run = fairdice.Run("a")
    assert run.summary["means"] == pytest.approx([3, 1]) and run.config["sharpness"] == 0.5
    assert run.policy.probabilities([[1]])[0, 0] == pytest.approx(1 / (1 + np.exp(-1)), abs=1e-5)
    assert "nearest is --sharpness" in cli("train --learner my_learners:MeanReward --sharpnes 1", status=2).err
    assert "lacks prepare" in cli("train --learner my_learners:Table", status=2).err
    # A policy file never causes an import, so a fresh process must be told where the actor lives.
    assert "--learner package.module:Name" in command("act a --dataset log.npz --out x.csv").stderr
    assert command("act a --dataset log.npz --out x.csv --learner my_learners:MeanReward").returncode == 0


@pytest.mark.parametrize(
    "text",
    [
        "id,step,state,action,reward\n1,1,0,a,7\n1,0,0,a,5\n2,0,0,b,1\n1,2,0,,\n2,1,0,b,1\n",
        "id,step,state,action,reward\n1,1,0,a,5\n1,0,0,,\n2,0,0,,\n1,2,0,a,7\n2,1,0,b,1\n",
    ],
    ids=["row", "pycfrl"],
)
def test_an_actor_with_memory_follows_the_logged_actions_and_rewards(cli, text):
    Path("log.csv").write_text(text)
    policy = fairdice.train("log.csv", learner="my_learners:NoUpdates", out="a").policy
    cli("act a --dataset log.csv --out out.csv")
    found = [(row["policy_action"], float(row["policy_probability_a"])) for row in read_rows("out.csv")]
    assert found == [("b", 5), ("a", 0), ("a", 0), ("b", 12), ("a", 1)]
    actor = policy.start(2, seed=0)
    assert actor.act([[0], [0]]).tolist() == ["a", "a"]
    assert actor.act([[0], [0]], ["a", "b"], [[1], [1]]).tolist() == ["b", "a"]
    assert actor.act([[0], [0]], None, [[1], [1]]).tolist() == ["a", "b"]
    with pytest.raises(InputError, match="needs `last_rewards`"):
        actor.act([[0], [0]])
    with pytest.raises(InputError, match=r"policy\.start"):
        policy.act([[0]])


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_dim": 8, "num_layers": 1, "total_train_steps": 300},
        {"learner": "fairdice-tabular", "beta": 0.1},
        {"learner": "cf-fqi", "cf_model": "linear", "q_model": "linear", "missing": "carry", "max_unfairness": 0.5},
    ],
)
def test_moving_a_state_column_far_from_zero_changes_nothing(settings):
    """In float32, 1700000000 and 1700000060 are one number. The action that matches the state pays."""
    late, action, z = np.random.default_rng(0).integers(2, size=(3, 400))
    found = []
    for origin in (0, 1_700_000_000):
        table = pd.DataFrame({"state": origin + 60 * late, "action": action, "reward": 1 + (action == late), "z": z})
        run = fairdice.train(fairdice.Dataset.from_frame(table), holdout=0.3, **settings)
        actor = run.policy.start(2, seed=0, sensitive=[0, 0])
        actor.act(pd.DataFrame({"state": [origin, origin + 60]}))
        offline = run.summary["offline"]
        found.append([*actor.probabilities[:, 1], *offline["mean_return"], offline["cf_metric"]])
    assert found[0][0] < 0.1 and found[0][1] > 0.9 and found[1] == pytest.approx(found[0], abs=1e-4)
