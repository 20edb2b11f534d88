"""Tables as trials and services keep them: one step, spaces, propensities, clusters and censored outcomes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fairdice
from fairdice import Dataset


def trial(count=300):
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=count)
    table = {"state": rng.normal(size=count).round(2), "action": action, "reward": 1.0 + action, "chance": 0.5}
    return pd.DataFrame(table).assign(ward=[f"{ward:02}" for ward in rng.integers(12, size=count)], rule=1)


@pytest.mark.parametrize(
    "text",
    [
        "state action reward\n1.5 a 2\n-1 b NA\n",
        '"state" "action" "reward"\r\n"1" 1.5 "a" 2\r\n"2" -1 "b" NA\r\n',  # R's write.table
        "  state  action   reward \n    1.5       a        2\n\n   -1.0       b       NA\n",
        "state action reward\n1,5 a 2,0\n-1,0 b NA\n",
        'state action note reward\n1.5 a "x, y" 2\n-1 b "z" NA\n',
        "state,action,my note,reward\n1.5,a,one note,2\n-1,b,two notes,\n",
    ],
)
def test_a_one_step_table_is_read_however_its_cells_are_separated(text):
    Path("log.txt").write_text(text, newline="")
    data = fairdice.load_dataset("log.txt", missing_reward="censored")
    np.testing.assert_array_equal(np.hstack([data.observations, data.rewards]), [[1.5, 2], [-1, np.nan]])
    assert data.task.actions.labels == ("a", "b") and data.terminated.tolist() == [True, True]
    assert "pass --episode_column" in " ".join(data.warnings)


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("state action reward\n1 low dose 2\n2 high dose 3\n3 none 1\n", {}, "row 2 has 4 cells.*unquoted ' '"),
        ("state action reward\n1 low dose 2\n1 high dose 3\n", {}, "row 2 has 4 cells"),
        ("step,state,action,reward\n0,1,0,1\n1,2,1,1\n", {}, "has steps in 'step'.*--episode_column"),
        ("time,state,action,reward\n1,1,0,1\n2,2,1,1\n1,1,1,1\n2,2,1,1\n", {}, "has steps in 'time'"),
        ("day,state,action,reward\n5,1,0,1\n9,2,1,1\n", {"time_column": "day"}, "has steps in 'day'"),
        ("state,action,reward,p\n1,0,1,0.5\n2,1,1,0\n", {"propensity_column": "p"}, "'p' holds '0' in row 3.*above 0"),
        ("state,action,reward,p\n1,0,1,50\n2,1,1,50\n", {"propensity_column": "p"}, "row 2.*at most 1"),
        ("state,action,reward,p\n1,0,1,\n2,1,1,1\n", {"propensity_column": "p"}, "'p' is empty in row 2"),
        ("state,action,reward,p\n1,0.3,1,1\n2,1,1,1\n", {"propensity_column": "p"}, "for discrete actions"),
        ("state,action,reward,w\n1,0,1,a\n2,1,1,NA\n", {"cluster_column": "w"}, "'w' holds 'NA' in row 3"),
        ("id,state,action,reward,w\n1,1,0,1,a\n1,2,1,1,b\n", {"cluster_column": "w"}, "changes within an episode"),
        ("state,action,reward\n1,0,\n2,1,\n", {"missing_reward": "censored"}, "'reward' is missing in every row"),
        ("state,action,reward\n1,0,\n2,1,1\n", {}, "censored if those people were lost"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_cause(text, flags, cause):
    Path("log.txt").write_text(text)
    with pytest.raises(fairdice.InputError, match=cause):
        fairdice.load_dataset("log.txt", **flags)


@given(st.integers(0, 2**31 - 1), st.integers(2, 12))
def test_no_fold_and_no_holdout_splits_a_cluster(seed, count):
    table = trial()
    data = Dataset.from_frame(table, cluster_column="ward")
    sides = table.assign(fold=data.folds(count, seed), held=data.held_out(0.25, seed)).groupby("ward")
    assert (sides[["fold", "held"]].nunique() == 1).all(axis=None) and sides.held.first().sum() == 3
    assert sides.fold.first().nunique() == count


def test_the_native_format_and_a_later_table_keep_what_the_flags_said(cli):
    table = trial().assign(reward=lambda own: own.reward.where(own.index % 5 > 0))
    table.to_csv("log.csv", index=False)
    flags = {"propensity_column": "chance", "cluster_column": "ward", "missing_reward": "censored"}
    fairdice.load_dataset("log.csv", **flags).save("log.npz")
    data = fairdice.load_dataset("log.npz")
    assert (data.propensities == 0.5).all() and data.clusters.tolist() == table.ward.astype(int).tolist()
    found = json.loads(cli("inspect log.npz --json").out)
    assert (found["censored"], found["clusters"], found["mean_return"]) == ([60], 12, [table.reward.mean()])
    run = fairdice.train(data.select(range(150)), learner="fqi-unaware", q_model="linear")
    assert run.summary["data"]["nsw"] is None and run.policy.act([[0.0]]) == 1
    later = fairdice.evaluate(run, dataset="log.csv")["offline"]
    assert (later["episodes"], later["clusters"]) == (150, 12) and later["mean_return"] == pytest.approx([2], abs=0.01)
    assert "censored" in cli("train --dataset log.npz --criterion episode", status=2).err
    assert "censored" in cli("convert log.npz --counterfactual auto --out fair.npz", status=2).err
    assert "censored" in cli("convert log.npz --format minari --out minari", status=2).err


def test_a_policy_with_memory_never_takes_a_table_without_ids_for_single_steps(cli):
    table = trial().assign(id=np.arange(300) // 3, z=np.arange(300) // 150)
    for columns, status in ((table, 2), (table.drop(columns="id"), 0)):
        columns.to_csv("log.csv", index=False)
        table.drop(columns="id").to_csv("new.csv", index=False)
        cli(f"train --dataset log.csv --learner cf-fqi --cf_model linear --q_model linear --out run{status}")
        assert (
            "--episode_column" in cli(f"act run{status} --dataset new.csv --out out.csv", status=status).err
        ) == bool(status)


def test_the_logs_own_interval_counts_clusters():
    table = trial().assign(ward=np.arange(300) % 10, reward=np.arange(300) % 10)
    run = fairdice.train(Dataset.from_frame(table, cluster_column="ward"), learner="random")
    expected = stats.t.interval(0.95, 9, 4.5, stats.sem(range(10)))
    assert run.summary["data"]["intervals"]["mean_return"][0] == pytest.approx(expected)


def test_a_rule_follows_its_rows_through_sorting_filters_and_either_layout():
    rng = np.random.default_rng(0)
    state, action = rng.integers(2, size=(2, 900))
    rows = pd.DataFrame({"id": np.arange(900) // 3, "step": np.arange(900) % 3, "state": state, "rule": state})
    beside = rows.assign(action=action, reward=1.0 * (action == state))
    beside.loc[beside.step == 2, ["action", "reward"]] = np.nan
    after = beside.assign(action=beside.action.shift(), reward=beside.reward.shift())
    for table in (beside, after, after.assign(rule=after.rule.shift().where(after.step > 0))):
        data = Dataset.from_frame(table.sample(frac=1, random_state=0), episode_share=0.9)
        assert fairdice.evaluate(dataset=data, policy_column="rule")["offline"]["mean_return"] == pytest.approx([2])


def test_a_rule_may_begin_with_an_action_called_none():
    """It waits at the first of two steps, and a call pays the step's number. The log is in PyCFRL's layout."""
    step = np.arange(900) % 3
    called = np.random.default_rng(0).random(900) < 0.5
    table = pd.DataFrame({"id": np.arange(900) // 3, "step": step, "state": step})
    table["action"] = np.where(step, np.where(called, "call", "none"), None)
    table["reward"] = np.where(step, 1.0 * called * step, np.nan)
    table["rule"] = np.where(step, "call", "none")
    assert fairdice.evaluate(dataset=table, policy_column="rule")["offline"]["mean_return"] == pytest.approx([2])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("evaluate --dataset log.csv", "Name a run"),
        ("evaluate --policy_column rule", "Name a run"),
        ("evaluate --dataset log.csv --policy_column rul", "no column 'rul'"),
        ("evaluate --dataset log.csv --policy_column gap", "must choose at every"),
        ("evaluate --dataset log.csv --policy_column state", "but the actions are"),
        ("evaluate --dataset log.csv --policy_column rule --preference 1,2", "must weigh the 1 objectives"),
        ("train --dataset log.csv --cross_fit 3 --holdout 0.2", "Give one"),
        ("train --dataset log.csv --cross_fit 13 --cluster_column ward", "13 folds from 12 clusters"),
        ("train --dataset log.csv --holdout 0.2 --estimator model", "is for continuous actions"),
    ],
)
def test_a_mistake_in_asking_for_evidence_is_named_before_any_work(cli, words, cause):
    trial().assign(gap=lambda own: own.rule.where(own.index > 0)).to_csv("log.csv", index=False)
    assert cause in cli(words, status=2).err and not Path("runs").exists()


def test_codes_that_spell_one_number_stay_apart_or_are_warned_of():
    rows = "".join(f"{code},{ward},{code},1\n" for code, ward in [("250.1", "007"), ("250.10", "7"), ("250.2", "10")])
    Path("log.csv").write_text("state_code,state_ward,action,reward\n" + 4 * rows)
    data = fairdice.load_dataset("log.csv", category_columns="state_code", action_type="discrete")
    assert data.task.actions.labels == ("250.1", "250.10", "250.2")
    assert data.observations[:3].tolist() == [[1, 0, 0, 7], [0, 1, 0, 7], [0, 0, 1, 10]]
    assert sum("different values" in own for own in data.warnings) == 2
    assert any("'state_ward'" in own and "read as one number" in own for own in data.warnings)
    assert not fairdice.load_dataset("log.csv").task.actions.discrete
