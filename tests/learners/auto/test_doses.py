"""The default learner on one continuous action, against optima that are worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from tasks import episodes

import fairdice
from fairdice.learners.auto.compare.separation import separate_decisions
from fairdice.ope.doses import DoseLog
from fairdice.ope.log import Log


def dosed(response, practice=None, seed=0, rows=2000, noise=0.5):
    """One decision. The first column's steps drive both the outcome and, unless a `practice` is given, the dose."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    prognosis = np.floor(x[:, 0])
    dose = practice(x, rng) if practice else 5 + 0.5 * prognosis + rng.normal(size=rows)
    mean = response(x, dose).reshape(rows, -1)
    rewards = 10 + prognosis[:, None] + mean + noise * rng.normal(size=mean.shape)
    return episodes(x[:, None], dose[:, None, None], rewards[:, None])


def uniform(x, rng):
    return rng.uniform(0, 4, len(x))


def given_by(policy, x, seed=0):
    return policy.start(len(x), seed=seed).act(x)[:, 0]


PEOPLE = np.random.default_rng(1).normal(size=(4000, 3)).clip(-2, 2)


def test_each_person_gets_the_top_of_their_own_parabola_and_the_interval_holds_the_gain():
    def response(x, dose):
        return -((dose - 5 - 0.7 * x[:, 1]) ** 2) / 2

    data = dosed(response)
    run = fairdice.train(data)
    auto, x = run.summary["auto"], data.observations
    assert np.abs(given_by(run.policy, PEOPLE) - 5 - 0.7 * PEOPLE[:, 1]).mean() < 0.15
    true = np.mean(response(x, given_by(run.policy, x)) - response(x, data.actions[:, 0]))
    assert auto["improves"] and auto["interval"][0] < true < auto["interval"][1] < true + 0.25
    assert run.summary["steps"] == 0


def test_confounding_alone_earns_no_claim_and_the_usual_dose_stays():
    runs = [fairdice.train(dosed(lambda x, dose: 0 * dose, seed=seed)) for seed in range(4)]
    assert not any(run.summary["auto"]["improves"] for run in runs)
    kept = next(run for run in runs if run.summary["auto"]["winner"] == "logged practice")
    assert np.abs(given_by(kept.policy, PEOPLE) - 5 - 0.5 * np.floor(PEOPLE[:, 0])).mean() < 0.15


def test_where_more_is_better_the_dose_stays_within_what_such_people_got():
    data = dosed(lambda x, dose: dose, lambda x, rng: 5 * (x[:, 1] > 0) + rng.uniform(0, 2, len(x)))
    people = PEOPLE[np.abs(PEOPLE[:, 1]) > 0.3]
    beyond = given_by(fairdice.train(data).policy, people) - 5 * (people[:, 1] > 0)
    assert np.quantile(beyond, 0.05) > 1.7 and beyond.max() < 2.4


def test_no_dose_is_given_from_a_gap_in_the_log_and_none_means_exactly_none():
    def practice(x, rng):
        return (rng.random(len(x)) < 0.5) * rng.uniform(6, 8, len(x))

    data = dosed(lambda x, dose: (dose > 0) * x[:, 1] - (dose > 0) * (dose - 3) ** 2 / 50, practice)
    doses = given_by(fairdice.train(data).policy, PEOPLE)
    assert ((doses == 0) | (doses > 5.99)).all()
    assert (doses[PEOPLE[:, 1] < -0.5] == 0).mean() > 0.97 and (doses[PEOPLE[:, 1] > 1] > 0).mean() > 0.97


@pytest.mark.parametrize("practice", [lambda x, rng: 0 * x[:, 0] + 2.5, lambda x, rng: 2.5 + x[:, 1]])
def test_a_dose_that_the_state_fixes_is_copied(practice):
    run = fairdice.train(dosed(lambda x, dose: dose, practice), action_type="continuous")
    assert not run.summary["auto"]["improves"]
    assert np.abs(given_by(run.policy, PEOPLE) - practice(PEOPLE, None)).mean() < 0.04


def trade(x, dose):
    """Above the mean of 9.5 that `dosed` adds, the two outcomes are 2 + 2 a and 10 - 2 a."""
    return np.column_stack([2 + 2 * dose, 10 - 2 * dose]) - 9.5


@pytest.mark.parametrize(
    ("goal", "mean"),
    [({"preference": "2,1"}, 3.0), ({"preference": "1,3", "alpha": 0, "floor": "reward_0=7"}, 2.5)],
    ids=["nash", "floor"],
)
def test_a_trade_off_is_settled_by_the_goal(goal, mean):
    """2 log(2 + 2 a) + log(10 - 2 a) is largest at a mean dose of 3. The floor needs one of 2.5."""
    run = fairdice.train(dosed(trade, uniform, noise=0.1), **goal)
    assert given_by(run.policy, PEOPLE).mean() == pytest.approx(mean, abs=0.12)


def test_a_front_has_a_policy_at_each_end():
    run = fairdice.train(dosed(trade, uniform), front_points=3)
    front = np.array(run.summary["tradeoff"]["front"])
    np.testing.assert_allclose([front.min(axis=0), front.max(axis=0)], [[2.1, 2.1], [9.9, 9.9]], atol=0.4)
    doses = [given_by(fairdice.load_policy(path), PEOPLE).mean() for path in (run.path / "front").iterdir()]
    assert min(doses) < 0.2 and max(doses) > 3.8


def test_what_the_policy_may_not_see_still_corrects_for_confounding():
    """One group gets more and fares better. Within each, less is better."""
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=2000)
    dose = 2 * group + rng.uniform(0, 4, 2000)
    table = pd.DataFrame({"state": rng.normal(size=2000), "z": group, "action": dose})
    table["reward"] = 5 + 4 * group - 0.3 * dose + 0.3 * rng.normal(size=2000)
    run = fairdice.train(fairdice.Dataset.from_frame(table))
    assert given_by(run.policy, PEOPLE[:, :1]).mean() < 1.5


def steps(seed, lasting=0.0, moves=0.0, delayed=0.0, ending=0.0, count=60):
    """Episodes of 25 steps, whose second entry never changes. The best dose is half of the first."""
    rng = np.random.default_rng(seed)
    x, dose, noise = rng.normal(size=(3, count, 25))
    for step in range(1, 25):
        x[:, step] += lasting * x[:, step - 1] + moves * dose[:, step - 1]
    rewards = 5 - (dose - x / 2) ** 2 + 0.3 * noise
    rewards[:, -1] += delayed * dose[:, :-1].sum(axis=1)
    ends = (np.arange(25) == 24) | (rng.random(x.shape) < ending * special.expit(3 * dose))
    own = np.repeat(rng.normal(size=count), 25) * (not ending)
    return fairdice.Dataset.from_arrays(
        observations=np.column_stack([x.ravel(), own]),
        actions=dose.reshape(-1, 1),
        rewards=rewards.ravel(),
        terminals=ends.ravel(),
    )


@given(st.integers(0, 10**6))
def test_steps_are_separate_only_if_none_bears_on_what_follows(seed):
    assert separate_decisions(steps(seed), 4)
    for link in ({"lasting": 0.3}, {"moves": 0.3}, {"delayed": 3.0}, {"ending": 0.3}):
        assert not separate_decisions(steps(seed, **link), 4), link


def test_episodes_of_separate_decisions_gain_at_every_step():
    """The log loses 1 + 1 / 4 at each of 25 steps."""
    run = fairdice.train(steps(0), cross_fit=2)
    auto = run.summary["auto"]
    assert auto["route"] == "candidates" and auto["gain"] == pytest.approx(25 * 1.25, rel=0.1)
    assert np.abs(given_by(run.policy, PEOPLE[:, :2]) - PEOPLE[:, 0] / 2).mean() < 0.05
    assert run.summary["offline"]["verdict"] == ["better"]


@pytest.mark.parametrize("shift", [0.0, 1.0, -1.5])
def test_the_weights_turn_logged_doses_into_the_wanted_one(shift):
    """With the weights, the mean of any parabola in the logged dose is its value at the wanted dose."""
    data = dosed(lambda x, dose: dose, rows=8000)
    log = DoseLog(Log(data, np.ones(data.episodes, bool), 0), 32, 0.75)
    spread = log.quantiles.std(axis=1).mean()
    wanted = log.quantiles.mean(axis=1) + shift * spread
    weight, unsupported, _ = log.weights(wanted, np.arange(len(data)))
    assert weight.mean() == pytest.approx(1, abs=0.06) and not unsupported.any()
    assert abs(np.mean(weight * (log.doses - wanted))) < 0.15 * spread
    assert abs(np.mean(weight * (log.doses - wanted) ** 2)) < 0.1 * spread**2
    assert log.weights(wanted + 6 * spread, np.arange(len(data))).unsupported.all()


def test_many_people_in_few_clusters_are_enough_and_so_is_each_half_of_them():
    data = dosed(lambda x, dose: dose, rows=600)
    table = pd.DataFrame({"state": data.observations[:, 0], "action": data.actions[:, 0], "reward": data.rewards[:, 0]})
    log = fairdice.Dataset.from_frame(table.assign(ward=np.arange(600) % 20), cluster_column="ward")
    summary = fairdice.train(log, cross_fit=2).summary
    assert summary["auto"]["route"] == "candidates" and summary["offline"]["verdict"] == ["better"]
