"""The audit, the gaps that need no model, and --max_unfairness: against exact values and a simulator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import read_rows

import fairdice
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.ope.audit import Audit
from fairdice.ope.log import Log
from fairdice.ope.rates import rate_gap
from fairdice.ope.results import Estimated
from fairdice.ope.unfairness import audit_of
from fairdice.training.limiting import most_leeway, with_leeway

LINEAR = {"cf_model": "linear", "q_model": "linear"}


def flagged(count=2000, **columns):
    """One step. z raises a flag from 20% to 70%, so it changes half the people's. Treating pays if it is set."""
    rng = np.random.default_rng(0)
    z = np.arange(count) % 2
    flag = 1 * (rng.random(count) < 0.2 + 0.5 * z)
    action = 1 * (rng.random(count) < 0.3 + 0.4 * flag)
    table = {"id": range(count), "z": z, "state_flag": flag, "action": action, "reward": action * (flag - 0.4)}
    return pd.DataFrame(table).assign(done=1, **columns)


@pytest.fixture(scope="module")
def unaware(tmp_path_factory):
    data = fairdice.Dataset.from_frame(flagged(state_copy=lambda frame: frame.z))
    return fairdice.train(data, learner="fqi-unaware", holdout=0.5, out=str(tmp_path_factory.mktemp("run")), **LINEAR)


def holds(scores, name, truth):
    low, high = scores["intervals"][name]
    return low <= truth <= high < low + 0.2


def test_a_rule_on_a_flag_has_its_hand_worked_unfairness(unaware):
    scores = unaware.summary["offline"]
    assert holds(scores, "cf_metric", 0.5) and holds(scores, "logged_cf_metric", 0.5 * 0.4)
    rates = [group["action_rates"][1] for group in scores["groups"][1:]]
    assert scores["rate_gap"] == scores["cf_floor"] == pytest.approx(rates[1] - rates[0])
    assert scores["cf_columns"] == {"state_flag": "yes-or-no", "state_copy": "the sensitive attribute"}
    assert "repeats the sensitive attribute (state_copy)" in " ".join(unaware.summary["warnings"])


def test_the_metric_never_contradicts_the_rates(unaware, monkeypatch):
    monkeypatch.setattr(Audit, "of_policies", lambda *_: Estimated(0.0, 0.0, 0.0))
    scores = fairdice.evaluate(unaware, dataset=flagged(state_copy=lambda frame: frame.z))["offline"]
    assert scores["cf_metric"] == scores["rate_gap"] and scores["intervals"]["cf_metric"][1] == 1
    assert 0.4 < scores["intervals"]["cf_metric"][0] < 0.5 and "that model is wrong" in " ".join(scores["warnings"])


def test_the_gap_has_the_interval_of_agresti_and_caffo():
    """60 of 100 against 40 of 100, with Student's factor for 201 people."""
    took = np.repeat([1, 0, 1, 0], [60, 40, 40, 60])
    gap = rate_gap(np.eye(2)[took], np.arange(200), np.repeat([0, 1], 100))
    half = 1.972 * np.sqrt(2 * 61 * 41 / 102**3)
    assert gap == pytest.approx((0.2, 20 / 102 - half, 20 / 102 + half), abs=1e-4)


def test_a_log_of_random_actions_is_found_fair():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(150) % 5, 6)
    data = fairdice.Dataset.from_arrays(
        observations=rng.normal(size=(900, 2)) + level[:, None] / 2,
        actions=rng.integers(5, size=900),
        rewards=rng.normal(size=900),
        sensitive=level,
        horizon=6,
    )
    found = audit_of(Log(data, np.ones(150, bool), 0), CounterfactualSettings("auto", "linear")).of_practice
    assert found.low == 0 and found.value < 0.1


def test_the_limit_holds_in_the_simulator_and_beats_a_mixture():
    world = {"env_name": "CounterfactualMixed", "env_kwargs": {"horizon": 5}, "episodes": 2000, "eval_episodes": 4000}
    run = fairdice.train(learner="cf-fqi", max_unfairness=0.1, **world, **LINEAR)
    true = run.summary["evaluation"]
    assert 0.07 < true["cf_metric"] < 0.1 and run.summary["unfairness_limit"]["estimate"] == pytest.approx(
        true["cf_metric"], abs=0.015
    )
    fair, free = (fairdice.evaluate(with_leeway(run.policy, own), eval_episodes=4000)["evaluation"] for own in (1, 2))
    share = (true["cf_metric"] - fair["cf_metric"]) / (free["cf_metric"] - fair["cf_metric"])
    assert fair["cf_metric"] < 0.03 and true["value"] > fair["value"] + share * (free["value"] - fair["value"])
    log = fairdice.collect("CounterfactualMixed", env_kwargs={"horizon": 5}, episodes=2000, seed=9000)
    audit = audit_of(Log(log, np.ones(2000, bool), 0), CounterfactualSettings("auto", "linear"))
    _, low, high = audit.of_policies([with_leeway(run.policy, 2)])
    assert low < free["cf_metric"] < high < low + 0.1
    assert audit.returns(run.policy, 0.9) == pytest.approx([true["value"]], abs=0.1)


def test_the_search_finds_the_most_leeway_within_the_limit():
    assert 0.96 * 2 <= most_leeway(np.square, 2, (0, 1, 2, 3)) ** 2 <= 2
    assert (most_leeway(np.square, 10, (0, 1, 3)), most_leeway(np.square, 0.5, (1, 2))) == (3, 1)


def test_compare_draws_the_curve_and_the_limit_hides_a_flag_that_the_attribute_drives(cli):
    flagged(600).to_csv("log.csv", index=False)
    assert (
        "other settings of --max_unfairness"
        in cli("compare log.csv --q_model linear --cf_model linear --max_unfairness 0.05 --out board").out
    )
    runs = {row["learner"]: fairdice.Run(Path("board") / row["run"]) for row in read_rows("board/results.csv")}
    summary = runs["cf-fqi"].summary
    assert summary["offline"]["cf_metric"] == summary["offline"]["rate_gap"] == 0
    first, *_, last = summary["unfairness_curve"]
    assert (first["cf_metric"], last["cf_metric"]) == pytest.approx((0, 0.5), abs=0.08)
    assert first["value"] < 0.1 and last["value"] == pytest.approx(0.45 * 0.6, abs=0.08)
    assert "What unfairness buys" in Path("board/report.html").read_text()


@pytest.mark.parametrize(("noise", "refuted"), [("additive", True), ("auto", False)])
def test_held_out_people_can_refute_a_policys_fairness(noise, refuted):
    """What is left of a flag after its mean still shows the flag, and z changes that for half the people."""
    data = fairdice.Dataset.from_frame(flagged())
    run = fairdice.train(data, learner="cf-fqi", counterfactual=noise, holdout=0.5, **LINEAR)
    assert ("which is above 5.0%" in " ".join(run.summary["warnings"])) == refuted
    assert holds(run.summary["offline"], "cf_metric", 0.5) == refuted


def test_a_level_that_is_only_held_out_is_refused(cli):
    frame = flagged(100)
    lone = fairdice.Dataset.from_frame(frame).held_out(0.3, 0).argmax()
    frame.assign(z=frame.z.where(frame.id != lone, 2)).to_csv("log.csv", index=False)
    command = "train --dataset log.csv --learner cf-fqi --holdout 0.3"
    assert "0 with z=2, besides those held out" in cli(command, status=2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--learner fqi-full", "before any learner but fqi-full"),
        ("--learner cf-fqi --counterfactual additive", "needs --counterfactual auto"),
        ("--learner bc --action_type continuous", "needs discrete actions"),
    ],
)
def test_a_limit_that_cannot_be_kept_is_refused(cli, flags, message):
    flagged(100).to_csv("log.csv", index=False)
    assert message in cli("train --dataset log.csv --max_unfairness 0.05", flags, status=2).err
