"""FQI and its baselines: exact solutions, fairness in a simulator, divergence, and safe advice."""

import numpy as np
import pandas as pd
import pytest
from helpers import read_rows, shared

import fairdice

QUICK = {"q_model": "quadratic", "eval_episodes": 0}


def detour(terminal):
    """From state 0, action 0 pays 1 and stays. Action 1 pays nothing and leads to state 1, which pays 3 and stays."""
    state, action = np.tile([0, 0, 1, 1], 200), np.tile([0, 1, 0, 1], 200)
    return fairdice.Dataset.from_arrays(
        observations=state,
        actions=action,
        rewards=np.where(state, 3, 1 - action),
        next_observations=state | action,
        terminals=(state == 1) & terminal,
        timeouts=~((state == 1) & terminal),
    )


@pytest.mark.parametrize(
    ("terminal", "gamma", "q"), [(False, 0.9, [25.3, 27]), (True, 0.9, [10, 2.7]), (False, 0.2, [1.25, 0.75])]
)
def test_q_is_the_hand_worked_one(terminal, gamma, q):
    policy = fairdice.train(detour(terminal), learner="fqi-unaware", gamma=gamma, **QUICK).policy
    assert policy.act([[0]]) == np.argmax(q)
    assert policy.actor.inner.q.every_head(np.array([[-1.0]]))[0, :, 0].tolist() == pytest.approx(q, rel=0.02)


@pytest.mark.parametrize(
    ("learner", "value", "unfairness"),
    [("cf-fqi", 3.2, 0.02), ("fqi-full", 4.17, 0.5), ("fqi-unaware", 3.86, 0.34), ("random", -0.84, 0)],
)
def test_the_four_learners_have_their_published_figures_and_the_log_shows_them(learner, value, unfairness):
    summary = fairdice.train(env_name="CounterfactualUnivariate", episodes=2000, learner=learner, holdout=0.5).summary
    true, offline = summary["evaluation"], summary["offline"]
    # The published figures are for a quadratic Q on half as many people, which a better Q may exceed.
    assert value - 0.1 < true["value"] < value + 0.4 and true["cf_metric"] == pytest.approx(
        unfairness, rel=0.3, abs=0.02
    )
    low, high = offline["intervals"]["value_within_log"]
    widest = 3 if learner == "cf-fqi" else 2  # its chain needs heavy weights, and does not extrapolate in their place
    assert abs(offline["value_within_log"] - true["value"]) < 0.75 * (high - low) < widest  # three standard errors
    assert offline["cf_metric"] == pytest.approx(true["cf_metric"], abs=0.03)
    assert offline["episodes"] == 1000 and offline["logged_cf_metric"] == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize("name", ["uni", "multi_1"])
def test_pycfrls_logs_need_no_flags(cli, name):
    source = shared(f"pycfrl/sample_data_large_{name}.csv")
    assert "additive noise, because" in cli("train --learner cf-fqi --out run --dataset", source).out
    cli("act run --out advice.csv --dataset", source)
    advice = [row["policy_action"] for row in read_rows("advice.csv")]
    assert len(advice) == 5500 and {*advice} <= {"0", "1"}


def test_fairdice_behind_the_preprocessing_is_fair_in_both_senses():
    world = {"env_name": "CounterfactualClinic", "env_kwargs": {"two_objectives": True}, "episodes": 2000}
    settings = {"hidden_dim": 32, "total_train_steps": 3000, "terminal_correction": True, "gamma": 0.9, **world}
    fair, unaware = (fairdice.train(counterfactual=noise, **settings).summary for noise in ("auto", None))
    assert fair["evaluation"]["cf_metric"] <= 0.05 and unaware["evaluation"]["cf_metric"] > 0.1
    assert fair["evaluation"]["intervals"]["nsw_of_mean"][0] > fair["data"]["intervals"]["nsw_of_mean"][1]


def test_divergence_is_never_returned_as_a_policy(cli):
    """Most states double, and the reward is the state: a line through that grows without bound."""
    state = np.repeat([-1.0, 1, -2, 2], [145, 145, 5, 5])
    np.savez(
        "log.npz",
        observations=state,
        next_observations=2 * np.sign(state),
        actions=np.arange(300) % 2,
        rewards=state,
        timeouts=np.ones(300),
    )
    assert (
        "FQI diverged with a linear Q"
        in cli("train --dataset log.npz --learner fqi-unaware --q_model linear --out run", status=1).err
    )
    assert not (fairdice.Run("run").path / "policy.safetensors").exists()


def dosing(count=3000):
    """`strong` looks better the higher the state, but was never given above 0."""
    rng = np.random.default_rng(0)
    state = rng.uniform(-2, 2, count)
    strong = (state < 0) & (rng.random(count) < 0.5)
    return pd.DataFrame(
        {
            "id": range(count),
            "state": state,
            "action": np.where(strong, "strong", "mild"),
            "reward": strong * (state + 3.0),
            "done": 1,
        }
    )


def test_an_action_that_the_log_does_not_show_is_avoided_or_flagged(cli):
    dosing().to_csv("log.csv", index=False)
    pd.DataFrame({"id": range(3), "state": [-1, 1.5, -30]}).to_csv("new.csv", index=False)
    found = {}
    for least in (0.05, 0):
        cli(f"train --dataset log.csv --learner fqi-unaware --q_model linear --min_support {least} --out run{least}")
        assert "hardly shows the advised action" in cli(f"act run{least} --dataset new.csv --out advice.csv").err
        found[least] = [(row["policy_action"], row["policy_unsupported"]) for row in read_rows("advice.csv")]
    assert found[0.05][:2] == [("strong", "0"), ("mild", "0")] and found[0][:2] == [("strong", "0"), ("strong", "1")]
    assert found[0.05][2][1] == "1"


@pytest.mark.parametrize(
    "learner", ["fqi-unaware --q_model linear", "random", "bc --total_train_steps 50 --hidden_dim 8"]
)
def test_no_learner_advises_an_action_that_is_not_allowed(cli, learner):
    dosing(400).assign(may_strong="yes", may_mild="yes").to_csv("log.csv", index=False)
    cli("train --dataset log.csv --allowed_action_columns may_strong,may_mild --out run --learner", learner)
    new = pd.DataFrame({"state": -1.0, "may_mild": [1, 0, 0] * 30, "may_strong": [0, 1, 0] * 30})
    new.to_csv("new.csv", index=False)
    assert "30 row(s) allow no action" in cli("act run --dataset new.csv --out advice.csv").err
    assert [row["policy_action"] for row in read_rows("advice.csv")] == ["mild", "strong", ""] * 30
    with pytest.raises(fairdice.InputError, match="Row 2 allows no action"):
        fairdice.load_policy("run").act(new)


def test_planning_counts_only_what_will_be_allowed():
    """Action 1 leads to a state where it would pay 10, had it not been forbidden there."""
    rows = [(0, 0, 1, 0, 1), (0, 1, 0, 1, 1), (1, 0, 0, 1, 0), (1, 1, 10, 1, 0)]
    steps = pd.DataFrame(rows * 100, columns=["state", "action", "reward", "following", "open"]).assign(
        id=range(400), step=0
    )
    finals = steps[["id"]].assign(step=1, state=steps.following, open=1 - steps.following)
    frame = pd.concat([steps, finals]).assign(always=1)
    free = fairdice.train(fairdice.Dataset.from_frame(frame), learner="fqi-unaware", **QUICK)
    data = fairdice.Dataset.from_frame(frame, allowed_action_columns="always,open")
    bound = fairdice.train(data, learner="fqi-unaware", **QUICK)
    assert (free.policy.act([[0]]), bound.policy.act([[0, 1, 1]])) == (1, 0)
    assert "100 logged action(s) were not allowed" in " ".join(bound.summary["warnings"])


@pytest.mark.parametrize("seed", range(2))
def test_a_small_trials_randomised_arms_all_count_as_supported(seed):
    """Arm 2 is better by four deviations. A model of the behaviour that learns its coin tosses bars it for many."""
    rng = np.random.default_rng(seed)
    x, arms = rng.normal(size=(200, 13)), rng.integers(4, size=200)
    pays = 5 + 4 * (arms == 2) + rng.normal(size=200)
    log = fairdice.Dataset.from_arrays(observations=x, actions=arms, rewards=pays, terminals=np.ones(200))
    policies = (fairdice.train(log, learner="fqi-unaware", pace_behaviour=own).policy for own in (True, False))
    paced, hasty = (np.mean(policy.act(x) == 2) for policy in policies)
    assert paced > 0.98 and hasty < 0.8
