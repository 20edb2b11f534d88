"""What `outside/my_seams.py` defines works through the public functions, given one line in its registry."""

import numpy as np
import pandas as pd
import pytest
from helpers import bandit
from outside import my_seams

import fairdice
from fairdice.config.evidence import ESTIMATORS
from fairdice.config.welfare import WELFARES
from fairdice.evaluation.measures import MEASURES
from fairdice.models.candidates import MODELS


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"learner": "fairdice-tabular", "beta": 0.01, "gamma": 0},
        {"beta": 0.02, "gamma": 0, "policy_lr": 0.01, "nu_lr": 0.01},
        {"learner": "fair-iql", "gamma": 0, "policy_lr": 0.01, "mu_lr": 0.01},
    ],
    ids=str,
)
def test_a_welfare_is_trained_for_and_reported(monkeypatch, settings):
    """u(3p - 1) + u(-p) is largest where 3 exp(1 - 3p) = exp(p), at p = (1 + log 3) / 4."""
    monkeypatch.setitem(WELFARES, "exponential", "my_seams:Exponential")
    data = fairdice.Dataset.from_arrays(**bandit(((2, -1), (-1, 0))))
    run = fairdice.train(data, welfare="exponential", hidden_dim=16, total_train_steps=3000, **settings)
    assert run.policy.probabilities([[1.0]])[0, 0] == pytest.approx((1 + np.log(3)) / 4, abs=0.06)
    assert run.summary["data"]["welfare"] == pytest.approx(2 - np.exp(-1.25) - np.exp(0.75))
    monkeypatch.delitem(WELFARES, "exponential")
    with pytest.raises(fairdice.InputError, match="Import the module that adds it"):
        fairdice.evaluate(run, dataset=data)


def rule_scores(frame, **flags):
    return fairdice.evaluate(dataset=frame, policy_column="rule", **flags)["offline"]


def coin_trial():
    """Half are treated. Of those, the outcomes average 3 and 2."""
    columns = {"state": 0, "action": [0, 0, 1, 1], "reward_a": [0, 1, 2, 4], "reward_b": [1, 0, 1, 3]}
    return pd.concat([pd.DataFrame(columns | {"rule": 1, "chance": 0.5})] * 50, ignore_index=True)


def test_a_measure_gets_its_gain_and_intervals(monkeypatch):
    monkeypatch.setitem(MEASURES, "worst_off", my_seams.worst_off)
    found = rule_scores(coin_trial())
    assert (found["worst_off"], found["worst_off_gain"]) == pytest.approx((2, 0.75), abs=0.03)
    assert 1.6 < found["intervals"]["worst_off"][0] < 2 < found["intervals"]["worst_off"][1] < 2.4


def test_an_estimator_is_chosen_by_its_flag(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "ips", "my_seams:InversePropensity")
    found = rule_scores(coin_trial(), estimator="ips", propensity_column="chance")
    assert found["estimator"] == "ips" and found["mean_return"] == pytest.approx([3, 2])
    assert found["verdict"][0] == "better"


def test_a_model_joins_the_stack_and_narrows_the_interval_where_it_fits_best(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"state": rng.random(2000), "action": rng.integers(2, size=2000), "rule": 1})
    frame["reward"] = np.sin(200 * frame.state)
    before = np.ptp(rule_scores(frame)["intervals"]["gain"])
    monkeypatch.setitem(MODELS, "neighbours", my_seams.Neighbours())
    assert np.ptp(rule_scores(frame)["intervals"]["gain"]) < 0.7 * before
