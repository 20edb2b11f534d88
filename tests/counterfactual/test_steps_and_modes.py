"""Effects that change with the step, and noise with two modes, against the true counterfactuals."""

import numpy as np
import pytest
from scipy.stats import norm

import fairdice
from fairdice.config.counterfactual import CounterfactualSettings
from fairdice.counterfactual.preprocessing import preprocess
from fairdice.counterfactual.ranks import Ranks

AUTO = CounterfactualSettings("auto", "linear")
Z = np.arange(2)


def flare(rank):
    """Level 1 has one in 40% of the steps, and level 0 in 10%. Ranks are kept."""
    calm = 0.9 - 0.3 * Z
    return 4 * (rank > calm) + norm.ppf(np.where(rank > calm, (rank - calm) / (1 - calm), rank / calm)) / 2


WORLDS = {
    "steady": lambda step, rank: Z + norm.ppf(rank),
    "once after intake": lambda step, rank: 2 * Z * (step == 1) + norm.ppf(rank),
    "drifting": lambda step, rank: Z * (1.5 - 0.75 * step) + norm.ppf(rank),
    "spreading": lambda step, rank: np.where(Z, 0.4 + 0.4 * step, 2 - 0.4 * step) * norm.ppf(rank),
    "flares": lambda step, rank: flare(rank),
    "early flares": lambda step, rank: flare(rank)[:, Z * (step < 3)],
}


def people(world, count=2000, lengths=5):
    """Their log, and its (N, 2) true states at both levels."""
    rng = np.random.default_rng(0)
    level = np.arange(count) % 2
    truth = np.zeros((count, 5, 2))
    for step in range(5):
        truth[:, step] = truth[:, step - 1] / 2 + world(step, rng.random((count, 1)))
    steps = np.arange(5) - np.broadcast_to(lengths, 2)[level, None]
    kept = steps < 0
    states = truth[np.arange(count), :, level][kept]
    actions = rng.integers(2, size=len(states))
    arrays = {"actions": actions, "rewards": actions * (states - 1), "terminals": (steps == -1)[kept]}
    arrays["sensitive"] = np.repeat(level, kept.sum(axis=1))
    return fairdice.Dataset.from_arrays(observations=states[:, None], **arrays), truth[kept]


@pytest.mark.parametrize("name", WORLDS)
def test_the_states_at_each_level_are_the_true_ones(name):
    data, truth = people(WORLDS[name])
    fair, how = preprocess(data, AUTO, 0)
    assert np.abs(fair.observations - truth).mean() < 0.08
    assert (how.model.folds[0].causes.timing is None) == (name in ("steady", "flares"))
    assert ("empirical quantiles" in how.about["columns"].values()) == ("flares" in name)


def test_flares_that_a_treatment_prevents_keep_their_ranks_under_each_action():
    rng = np.random.default_rng(0)
    level, action = rng.integers(2, size=(2, 6000))
    truth = np.take_along_axis(flare(rng.random((6000, 1))), Z * (1 - action[:, None]), axis=1)
    states = np.column_stack([rng.normal(size=6000), truth[np.arange(6000), level]]).reshape(-1, 1)
    arrays = {"actions": action.repeat(2), "rewards": states[:, 0], "sensitive": level.repeat(2), "horizon": 2}
    fair = preprocess(fairdice.Dataset.from_arrays(observations=states, **arrays), AUTO, 0)[0]
    assert np.abs(fair.observations[1::2] - truth).mean() < 0.08


def test_what_time_does_to_everyone_is_not_put_down_to_the_level_that_stays_longer():
    data, truth = people(lambda step, rank: 0 * Z + 2 * (step > 2) + norm.ppf(rank), lengths=[3, 5])
    assert np.abs(preprocess(data, AUTO, 0)[0].observations - truth).mean() < 0.06


@pytest.mark.parametrize(("name", "flags"), [("once after intake", {}), ("drifting", {"counterfactual": "additive"})])
def test_the_audit_holds_the_true_unfairness_whether_the_policy_follows_the_step_or_not(name, flags):
    data, truth = people(WORLDS[name])
    run = fairdice.train(data, learner="cf-fqi", cf_model="linear", q_model="linear", holdout=0.3, **flags)
    actors = [run.policy.start(data.episodes, sensitive=np.full(data.episodes, z)) for z in Z]
    states = truth.reshape(data.episodes, 5, 2)
    choices = [[own.act(states[:, t, [z]], 0 * data.lengths) for t in range(5)] for z, own in enumerate(actors)]
    unfairness = np.not_equal(*choices).mean()
    low, high = run.summary["offline"]["intervals"]["cf_metric"]
    assert low <= unfairness <= high and (unfairness > 0.15 if flags else unfairness < 0.04)


def test_ranks_map_along_their_knots_and_back():
    ranks = Ranks(np.array([[0.0], [1]]), np.array([[[0.0, 1, 2], [0, 4, 5]]]), np.array([-1.0, 0, 1]), (0,))
    x = np.array([[0.0], [1], [1], [1], [7]])
    noise = np.array([[0.5], [1], [-2], [7], [3]])
    shared = ranks.to_shared(x, noise)
    np.testing.assert_allclose(shared[:, 0], [-0.5, -0.75, -3, 3, 3])
    np.testing.assert_allclose(ranks.from_shared(x, shared), noise)


def test_the_audit_knows_only_a_least_value_where_columns_go_together_otherwise_in_each_group():
    """No shift of each column by itself makes x - y alike in both groups."""
    rng = np.random.default_rng(0)
    level = np.arange(8000) // 4 % 2
    x, other = rng.normal(size=(2, 8000))
    states = np.column_stack([x, np.where(level, 0.9 * x + 0.44 * other, other)])
    actions = rng.integers(2, size=8000)
    arrays = {"actions": actions, "rewards": actions * (x - states[:, 1] - 0.5), "sensitive": level, "horizon": 4}
    data = fairdice.Dataset.from_arrays(observations=states, **arrays)
    scores = fairdice.train(data, learner="cf-fqi", cf_model="linear", q_model="linear", holdout=0.2).summary["offline"]
    gap = norm.sf(0.5 / np.sqrt(2)) - norm.sf(0.5 / np.hypot(0.1, 0.44))
    assert scores["cf_metric"] == pytest.approx(gap, abs=0.04) and scores["intervals"]["cf_metric"][1] == 1
