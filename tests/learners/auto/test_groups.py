"""Groups that the state shows, and that compete for nothing."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import fairdice

REGIONS = np.array(["north", "south", "east"])


def people(count, rng):
    region = rng.choice(3, count, p=[0.55, 0.3, 0.15])
    return pd.DataFrame({"region": REGIONS[region], "code": region, "age": rng.uniform(18, 85, count)})


def chances_of_paying(table, east_differs):
    """(n, 3) under no contact, a text or a call. A text suits the young, and the east pays least."""
    east = np.asarray(table.region == "east")
    young = np.asarray(table.age < 45) ^ (east & east_differs)
    return special.expit(np.column_stack([0 * young, 1.2 * young, 0.2 + 1.2 * ~young]) - east[:, None])


@pytest.mark.parametrize(("shown_by", "east_differs"), [("region", False), ("region", True), ("code", False)])
def test_max_min_gives_the_better_off_their_own_best_action_too(shown_by, east_differs):
    rng = np.random.default_rng(0)
    table = people(8000, rng).assign(action=rng.integers(3, size=8000))
    table["paid"] = 1 * (rng.random(8000) < chances_of_paying(table, east_differs)[np.arange(8000), table.action])
    columns = {"state_columns": f"{shown_by},age", "reward_columns": "paid", "sensitive_columns": "region"}
    policy = fairdice.train(fairdice.load_dataset(table, **columns), fair_across="region", welfare="maxmin").policy
    new = people(5000, rng)
    chances = chances_of_paying(new, east_differs)
    each = {"own": np.sum(policy.probabilities(new) * chances, axis=1), "best": chances.max(axis=1)}
    gains = pd.DataFrame(each).sub(chances.mean(axis=1), axis=0).groupby(new.region).mean()
    assert (gains.own / gains.best).min() > 0.85


def small_groups(count, rng):
    return pd.DataFrame({"group": rng.choice([*"abcd"], count, p=[0.6, 0.3, 0.05, 0.05]), "x": rng.normal(size=count)})


def test_max_min_gives_a_small_group_its_best_dose_beside_a_small_worst_off_one():
    rng = np.random.default_rng(0)
    table = small_groups(3000, rng)
    table["action"] = 5 + 0.3 * table.x + rng.normal(size=3000)
    level = table.group.map({"a": 7, "b": 6, "c": 6, "d": 3})
    table["reward"] = rng.normal(level - 0.5 * (table.action - 5 - 0.7 * table.x) ** 2, 0.5)
    data = fairdice.load_dataset(table, state_columns="group,x", sensitive_columns="group")
    policy = fairdice.train(data, fair_across="group", welfare="maxmin").policy
    new = small_groups(1000, rng).query("abs(x) < 2")
    assert ((np.ravel(policy.act(new)) - 5 - 0.7 * new.x) ** 2).groupby(new.group).mean().max() < 0.1


@pytest.mark.parametrize("seed", [0, 1])
def test_a_tree_serves_every_group_over_several_steps(seed):
    """Treatment pays x in every group."""
    rng = np.random.default_rng(seed)
    group = np.repeat(rng.integers(3, size=800), 5)
    table = pd.DataFrame({"id": np.arange(4000) // 5, "group": np.array([*"abc"])[group], "x": rng.normal(size=4000)})
    table["action"] = rng.integers(2, size=4000)
    table["reward"] = rng.normal(5 - 2 * group + table.action * table.x)
    data = fairdice.load_dataset(table, state_columns="group,x", sensitive_columns="group", episode_end="terminal")
    policy = fairdice.train(data, learner="tree", fair_across="group", welfare="maxmin").policy
    assert (policy.probabilities(table[["group", "x"]])[:, 1] * table.x).groupby(table.group).mean().min() > 0.3


@pytest.mark.parametrize("costs", [0, 1])
def test_max_min_across_objectives_gives_up_the_higher_only_for_a_real_gain_in_the_lower(costs):
    """Treatment adds x to the higher. It adds x to a child's lower one and, if it `costs`, 0.08 to an adult's."""
    rng = np.random.default_rng(0)
    x, child, action = rng.choice([-1, 1], 4000), rng.random(4000) < 0.3, rng.integers(2, size=4000)
    table = pd.DataFrame({"x": x + 0.1 * rng.normal(size=4000), "child": 1 * child, "action": action})
    table["higher"] = rng.normal(5 + action * x, 0.5)
    table["lower"] = rng.normal(1 + action * np.where(child, x, 0.08 * costs), 0.1)
    data = fairdice.load_dataset(table, state_columns="x,child", reward_columns="higher,lower")
    treated = fairdice.train(data, welfare="maxmin").policy.probabilities(table[["x", "child"]])[:, 1]
    assert treated[x > 0].mean() > 0.95 and treated[~child & (x < 0)].mean() == pytest.approx(costs, abs=0.1)


def test_a_sweep_over_alpha_is_ranked_by_the_groups_nash_welfare(cli):
    """A treatment for 30% doubles the poor's outcome, and adds more to the rich's. The plain sum prefers the rich."""
    rng = np.random.default_rng(0)
    poor, treated = rng.random((2, 3000)) < 0.3
    reward = rng.normal(np.where(poor, 1 + 1 * treated, 5 + 3 * treated), 0.3)
    table = pd.DataFrame({"state": 1 * poor, "poor": poor, "action": 1 * treated, "reward": reward})
    table.to_csv("log.csv", index=False)
    flags = "--learner tree --fair_across poor --budget 1=0.3 --holdout 0.3 --alpha 0 1"
    printed = " ".join(cli(f"sweep --dataset log.csv {flags} --out sweep").out.split())
    assert "NSW of the groups' mean returns" in printed and printed.index("alpha=1") < printed.index("alpha=0")
    scores = pd.read_csv("sweep/results.csv").set_index("alpha").offline_group_nsw
    assert scores.tolist() == pytest.approx([np.log(1 * (5 + 3 * 3 / 7)), np.log(2 * 5)], abs=0.08)


def test_a_simulator_ranks_such_a_sweep_by_the_groups_too(cli):
    cli("collect --env_name CounterfactualClinic-v0 --episodes 150 --out log.npz")
    flags = "--learner tree --max_depth 1 --tree_rounds 1 --fair_across region --eval_episodes 90 --alpha 0 1"
    printed = " ".join(cli(f"sweep --dataset log.npz {flags} --out sweep").out.split())
    assert "NSW of the groups' mean returns [95% over seeds]" in printed
    for row in pd.read_csv("sweep/results.csv").itertuples():
        scores = json.loads(Path("sweep", row.run, "summary.json").read_text())["evaluation"]
        assert row.group_nsw == pytest.approx(np.log(scores["group_return"]).sum())


def test_a_flag_names_a_group_or_an_action_as_the_table_spells_it(tmp_path):
    rng = np.random.default_rng(0)
    ward, drug = rng.choice(["01", "02"], (2, 400))
    table = pd.DataFrame({"state": rng.normal(size=400), "ward": ward, "action": drug, "reward": 1.0 + (drug == "02")})
    table.to_csv(tmp_path / "log.csv", index=False)
    train = functools.partial(fairdice.train, tmp_path / "log.csv", learner="tree", fair_across="ward")
    found = train(floor="02=1.1,reward:01=1.2", budget="02=0.3").summary["constraints"]
    assert [own["name"] for own in found] == ["--floor reward:2", "--floor reward:1", "--budget 2"]
    with pytest.raises(fairdice.InputError, match="The groups are 1, 2"):
        train(floor="03=1")
