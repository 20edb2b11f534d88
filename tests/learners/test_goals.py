"""Welfares, floors, budgets and groups, against optima that are worked out by hand or by CVXPY."""

import cvxpy as cp
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from exact import gini
from helpers import bandit, read_rows
from tasks import episodes

import fairdice
from fairdice import Dataset

SMALL = {"hidden_dim": 8, "num_layers": 1}
LEARNERS = {
    "default": {"floor_margin": 0},
    "tree": {"learner": "tree"},
    "fairdice-tabular": {"learner": "fairdice-tabular", "beta": 1e-3},
    "fairdice": SMALL | {"beta": 0.1, "gamma": 0, "total_train_steps": 6000, "policy_lr": 0.01, "mu_lr": 0.003},
    "fair-iql": SMALL | {"learner": "fair-iql", "softness": 0.2, "total_train_steps": 6000},
}


def roots(returns):
    return jnp.sqrt(returns).sum()


def chance_of_the_first(learner, **goal):
    """In both of two states, action 0 pays (3, 0) and action 1 pays (0, 1). So the returns are (3 p, 1 - p)."""
    data = Dataset.from_arrays(**bandit() | {"observations": np.arange(400)[:, None] % 2})
    return fairdice.train(data, **LEARNERS[learner], **goal).policy.probabilities([[0], [1]])[:, 0].mean()


@pytest.mark.parametrize("learner", ["default", "tree", "fairdice-tabular"])
@pytest.mark.parametrize(
    ("goal", "best"),
    [
        ({"welfare": "maxmin"}, 0.25),
        ({"welfare": "maxmin", "relative": True}, 0.75),
        ({"welfare": "gini", "gini_weights": (2, 1)}, 1),
        ({"welfare": "gini", "gini_weights": (4, 1)}, 0.25),
        ({"alpha": 10}, 3**0.1 / (3 + 3**0.1)),
        ({"welfare": "test_goals:roots"}, 0.75),
        ({"reference": "0=0.6"}, 0.6),
        ({"floor": "1=0.8"}, 0.2),
        ({"floor": "1=0.1"}, 0.5),
        ({"floor": "logged"}, 0.75),
        ({"budget": "0=0.1"}, 0.1),
    ],
    ids=str,
)
def test_a_bandits_optimum_by_hand(learner, goal, best):
    assert chance_of_the_first(learner, **goal) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("learner", ["fairdice", "fair-iql"])
def test_the_learners_with_critics_keep_a_budget_under_max_min(learner):
    """The budget binds in the first run, and not in the second."""
    chances = [chance_of_the_first(learner, welfare="maxmin", budget=f"0={share}") for share in (0.1, 0.5)]
    assert chances == pytest.approx([0.1, 0.25], abs=0.03)


@pytest.mark.parametrize("learner", ["default", "tree", "fairdice-tabular"])
def test_a_floor_that_cannot_be_met_is_refused_with_the_nearest_that_can(learner):
    with pytest.raises(fairdice.InputError, match=r"meets --floor \S*1=1.5 \(the nearest is (1|0.99\d*)\)"):
        chance_of_the_first(learner, floor="1=1.5")


def test_a_harm_is_capped_in_its_own_units():
    table = pd.DataFrame({"x": 1, "action": [0, 1] * 200, "cured": [0, 5] * 200, "cost": [10, 50] * 200})
    columns = {"state_columns": "x", "reward_columns": "cured,cost", "minimise": "cost"}
    run = fairdice.train(
        fairdice.load_dataset(table, **columns), objectives="cured", cap="cost=20", holdout=0.3, **LEARNERS["default"]
    )
    assert run.policy.probabilities([[1]])[0, 1] == pytest.approx(0.25, abs=0.01)
    (cap,) = run.summary["constraints"]
    assert cap["at_most"] and cap["source"] == "held-out episodes" and cap["estimate"] == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize(
    ("goal", "welfare"),
    [
        ({"welfare": "maxmin"}, cp.min),
        ({"welfare": "gini", "gini_weights": (4, 2, 1)}, lambda k: gini(k, [4, 2, 1])),
        ({"alpha": 10}, lambda k: cp.sum(cp.power(k, -9)) / -9),
        ({"welfare": "test_goals:roots"}, lambda k: cp.sum(cp.sqrt(8 * k))),
        ({"floor": "2=11.2"}, lambda k: cp.sum(cp.log(k))),
        ({"budget": "0=0.1"}, lambda k: cp.sum(cp.log(k))),
        ({"welfare": "maxmin", "floor": "2=11.2", "budget": "0=0.1"}, cp.min),
    ],
    ids=["maxmin", "gini", "alpha", "own", "floor", "budget", "all"],
)
def test_the_exact_learner_matches_a_convex_solver(goal, welfare):
    """Six states, three actions, and episodes of 8 steps. A floor on their return is an eighth of it on one step."""
    rng = np.random.default_rng(0)
    moves, pay = rng.dirichlet(np.ones(6), (6, 3)), rng.uniform(0.5, 1.8, (6, 3, 3))
    state, action = rng.integers(6, size=(200, 9)), rng.integers(3, size=(200, 8))
    for step in range(8):
        state[:, step + 1] = (moves[state[:, step], action[:, step]].cumsum(1) > rng.random((200, 1))).argmax(1)
    now, following, action = state[:, :-1].ravel(), np.eye(6)[state[:, 1:].ravel()], action.ravel()
    data = Dataset.from_arrays(
        observations=np.eye(6)[now], next_observations=following, actions=action, rewards=pay[now, action], horizon=8
    )
    pair = np.eye(18)[3 * now + action] / len(now)
    w = cp.Variable(18, nonneg=True)
    k, shares = pay[now, action].T @ pair @ w, np.eye(3)[action].T @ pair @ w
    limits = [(np.eye(6)[now] - 0.9 * following).T @ pair @ w == 0.1 * np.eye(6)[state[:, 0]].mean(axis=0)]
    limits += [k[2] >= 11.2 / 8] * ("floor" in goal) + [shares[0] <= 0.1] * ("budget" in goal)
    cp.Problem(cp.Maximize(welfare(k) - 0.01 * pair.sum(axis=0) @ cp.square(w - 1) / 2), limits).solve(cp.CLARABEL)
    assert all(limit.dual_value > 1e-3 for limit in limits[1:]), "each constraint should bind"
    run = fairdice.train(data, learner="fairdice-tabular", beta=0.01, divergence="chi", gamma=0.9, **goal)
    np.testing.assert_allclose(run.summary["k"][:3], k.value, atol=1e-3)


def villages(count=3000):
    """Two thirds live in the town, where a visit adds 0.3 to 0.6. On the farms it adds 0.2 to 0.2."""
    rng = np.random.default_rng(0)
    farm, visit = np.arange(count) % 3 == 0, rng.random(count) < 0.5
    well = np.where(farm, 0.2 + 0.2 * visit, 0.6 + 0.3 * visit) + 0.05 * rng.normal(size=count)
    columns = {"home": np.where(farm, "farm", "town"), "distance": 3 * farm + rng.normal(size=count)}
    return pd.DataFrame(columns | {"action": np.where(visit, "visit", "none"), "reward": well})


def test_max_min_across_groups_gives_the_budget_to_the_worse_off_and_draws_what_that_costs(cli):
    villages().to_csv("villages.csv", index=False)
    flags = "--state_columns home --fair_across home --welfare maxmin --budget visit=0.2 --holdout 0.3 --front_points 3"
    printed = cli("train --dataset villages.csv --out run --total_train_steps 50 --hidden_dim 8", flags).out
    run = fairdice.Run("run")
    visits = run.policy.probabilities(pd.DataFrame({"home": ["farm", "town"]}))[:, run.policy.actions.index("visit")]
    assert visits == pytest.approx([0.6, 0], abs=0.03)
    tradeoff = run.summary["tradeoff"]
    assert tradeoff["chosen"] == pytest.approx([0.32, 0.6], abs=0.01)
    assert tradeoff["utilitarian"] == pytest.approx([0.2, 0.69], abs=0.01)
    assert tradeoff["price_of_fairness"] == pytest.approx(0.2 * (0.3 - 0.2), abs=0.005)
    assert "price of fairness" in printed and (run.path / "tradeoff.png").exists()
    (budget,) = run.summary["constraints"]
    assert budget["interval"][0] < 0.2 < budget["interval"][1] and budget["source"] == "held-out episodes"


def test_the_estimated_share_of_an_action_that_is_never_taken_is_not_below_0():
    harmful = villages().assign(reward=lambda own: own.reward - (own.action == "visit"))
    data = fairdice.load_dataset(harmful, state_columns="home")
    (budget,) = fairdice.train(data, budget="visit=0.1").summary["constraints"]
    assert 0 <= budget["interval"][0] <= budget["estimate"] < 0.01


def test_groups_can_be_weighed_by_a_policy_that_is_counterfactually_fair_between_them():
    """Such a policy cannot tell a farm from the town, so both get the same share of the visits."""
    table = villages()
    goal = {"fair_across": "home", "welfare": "maxmin", "budget": "visit=0.2"}
    data = fairdice.load_dataset(table, state_columns="distance", sensitive_columns="home")
    rates = []
    for more in ({}, {"counterfactual": "auto", "cf_model": "linear"}):
        policy = fairdice.train(data, learner="tree", max_depth=1, **goal, **more).policy
        acting = policy.start(len(table), seed=0, sensitive=table[["home"]].to_numpy() if more else None)
        acting.act(table[["distance"]].to_numpy())
        rates.append(table.assign(p=acting.probabilities[:, policy.actions.index("visit")]).groupby("home").p.mean())
    assert rates[0]["farm"] > 0.55 and list(rates[1]) == pytest.approx([0.2, 0.2], abs=0.04)


@pytest.mark.parametrize("learner", ["default", "tree"])
def test_over_several_steps_a_budget_counts_the_states_that_the_policy_reaches(learner):
    """Action 1 moves on to a second step, which pays 1 for action 1. With chances p and q, they are p (1 + q) of 1 + p
    decisions. At a half of those, p = 1/3 and q = 1 earn the most."""
    rng = np.random.default_rng(0)
    first, second = rng.integers(2, size=(2, 1500))
    live = np.column_stack([first >= 0, first == 1])
    data = Dataset.from_arrays(
        observations=np.tile([[0], [1]], (1500, 1))[live.ravel()],
        actions=np.column_stack([first, second])[live],
        rewards=np.column_stack([0 * first, second])[live],
        terminals=np.column_stack([first == 0, first >= 0])[live],
    )
    run = fairdice.train(data, budget="1=0.5", holdout=0.3, **LEARNERS[learner])
    p, q = run.policy.probabilities([[0], [1]])[:, 1]
    assert p * q == pytest.approx(1 / 3, abs=0.03)
    assert run.summary["constraints"][0]["estimate"] == pytest.approx(p * (1 + q) / (1 + p), abs=0.02)


def test_a_sweep_ranks_by_the_welfare_that_was_asked_for(cli):
    """Beta 1 leaves the policy near the log, which has more Nash welfare than the max-min policy has."""
    Dataset.from_arrays(**bandit(counts=(200, 200))).save("bandit.npz")
    flags = "--learner fairdice-tabular --welfare maxmin --beta 10 0.001 --holdout 0.3 --out sweep"
    printed = cli("sweep --dataset bandit.npz", flags).out
    rows = {float(row["beta"]): row for row in read_rows("sweep/results.csv")}
    assert float(rows[0.001]["offline_welfare"]) == pytest.approx(0.75, abs=0.02)
    assert float(rows[0.001]["offline_score"]) < float(rows[10]["offline_score"])
    ranking = printed[printed.rindex("max-min") :]
    assert ranking.index("beta=0.001") < ranking.index("beta=10")


def test_a_budget_holds_over_the_steps_that_the_log_follows():
    """Episodes are cut off after 4 steps. Action 1 pays only in the first state, which is left at once, and for good.
    A tenth of the decisions is then 40% of the first ones, however little those count under the discount."""
    actions = np.random.default_rng(0).integers(2, size=(400, 4))
    later = np.tile(np.arange(4) > 0, (400, 1))
    data = episodes(1.0 * later[..., None], actions, (1.0 + actions * ~later)[..., None], np.ones((400, 1)))
    policy = fairdice.train(data, budget="1=0.1", **LEARNERS["default"]).policy
    assert policy.probabilities([[0], [1]])[:, 1] == pytest.approx([0.4, 0], abs=0.02)
