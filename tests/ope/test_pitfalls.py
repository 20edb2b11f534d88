"""Logs and commands on which a verdict can point the wrong way. Each true gain is worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from helpers import read_rows
from scipy.special import expit

import fairdice


def people(count=3000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"state": rng.normal(size=count), "action": rng.integers(2, size=count), "rule": 1})
    return table.assign(reward=table.state + 0.5 * rng.normal(size=count)), rng


def judged(table, **flags):
    return fairdice.evaluate(dataset=table, policy_column="rule", **flags)["offline"]


def holds(scores, gain):
    low, high = scores["intervals"]["gain"][0]
    return low < gain < high


def test_those_who_were_never_randomised_support_no_other_action():
    table, _ = people()
    sure = table.index % 5 == 0
    table = table.assign(action=table.action * ~sure, chance=np.where(sure, 1, 0.5))
    assert "20% of its decisions" in judged(table, propensity_column="chance")["cannot_tell"]
    assert judged(table.assign(rule=0), propensity_column="chance")["unsupported_share"] == 0


@pytest.mark.parametrize(("least", "rule", "gain"), [(0, 1, 0.4), (0, 0, -0.6), (2, 0.5, None), (0, 12, None)])
def test_no_kernel_spans_the_jump_from_no_dose_or_reaches_beyond_the_logged_ones(least, rule, gain):
    """Any dose adds 1, and 40% get none."""
    table, rng = people()
    dose = rng.uniform(least, 10, len(table)) * (table.index % 5 > 1)
    scores = judged(table.assign(action=dose, reward=table.reward + (dose > 0), rule=1.0 * rule))
    assert "leaves the data's support" in scores["cannot_tell"] if gain is None else holds(scores, gain)


@pytest.mark.parametrize("confounded", [False, True])
def test_households_that_drive_both_the_actions_and_the_outcomes_widen_the_interval(confounded):
    table, rng = people()
    means = rng.normal(size=len(table) // 4).repeat(4)
    table = table.assign(home=table.index // 4, reward=table.reward + means)
    scores = judged(
        table.assign(action=1 * (rng.random(len(table)) < expit(confounded * means))), cluster_column="home"
    )
    assert holds(scores, 0) and any("others in their cluster" in own for own in scores["warnings"]) == confounded


@pytest.mark.parametrize(("alternates", "gain"), [(False, 5.5), (True, -5.5)])
def test_a_switch_that_costs_1_is_followed_over_twelve_steps(alternates, gain):
    """The log switches at half of its 11 chances."""
    table, _ = people(12_000)
    table = table.assign(id=table.index // 12, step=table.index % 12)
    switched = (table.action != table.action.shift()) & (table.step > 0)
    scores = judged(table.assign(reward=table.reward - switched, rule=table.step % 2 * alternates))
    assert scores["gain"][0] == pytest.approx(gain, abs=1.5)


def test_an_outcome_that_is_paid_once_is_not_taken_for_censored():
    table, _ = people(300)
    table = table.assign(id=table.index // 3, step=table.index % 3, reward=table.reward.where(table.index % 3 == 2))
    with pytest.raises(fairdice.InputError, match="--missing_reward zero"):
        judged(table, missing_reward="censored")


def test_a_saved_policy_is_judged_by_the_groups_that_are_named_and_by_its_own_signs():
    table, rng = people()
    table = table.assign(female=rng.integers(2, size=len(table)), disabled=table.index % 2).drop(columns="rule")
    policy = fairdice.train(fairdice.load_dataset(table, sensitive_columns="female"), learner="random").policy
    scores = fairdice.evaluate(policy, dataset=table, sensitive_columns="disabled", cf_model="linear")["offline"]
    assert [group["name"] for group in scores["groups"]][-2:] == ["disabled=0", "disabled=1"]
    with pytest.raises(fairdice.InputError, match="trained to raise 'reward'"):
        fairdice.evaluate(policy, dataset=table, minimise="reward")


def test_the_constant_rules_that_are_kept_are_the_best_in_the_runs_welfare():
    """Action 6 is the worst on average, and the best for the worse-off region."""
    table, rng = people(4000)
    remote = table.index % 5 == 0
    action = rng.integers(7, size=len(table))
    reward = np.where(action == 6, 4.5, np.where(remote, 1, 6)) + rng.normal(size=len(table))
    table = table.assign(action=action, reward=reward, region=np.where(remote, "remote", "town")).drop(columns="rule")
    data = fairdice.load_dataset(table, sensitive_columns="region")
    run = fairdice.train(data, learner="tree", fair_across="region", welfare="maxmin", holdout=0.5, cf_model="linear")
    assert "always 6" in run.summary["offline"]["references"]


def test_a_sweep_with_a_harm_ranks_by_nash_welfare_and_not_by_a_sum_of_unlike_units(cli):
    """Treatment triples the cures, and adds a tenth to a cost of 100."""
    table, rng = people()
    cured = 1 * (rng.random(len(table)) < 0.2 + 0.4 * table.action)
    table.assign(cured=cured, cost=100 + 10 * table.action + 20 * table.reward).to_csv("log.csv", index=False)
    flags = "--reward_columns cured,cost --minimise cost --holdout 0.4 --learner tree --budget 1=0.02 1=0.5"
    printed = cli("sweep --dataset log.csv --out sweep", flags).out
    few, half = read_rows("sweep/results.csv")
    assert float(few["offline_score"]) > float(half["offline_score"])
    ranking = printed[printed.rindex("ranked offline") :]
    assert ranking.index("1=0.5") < ranking.index("1=0.02")
