"""The tree learner and its search, against exhaustive search and worlds whose best rule is known."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from tasks import episodes

import fairdice
from fairdice.models.decision_trees import best_tree, leaf_of, roundest


def exhaustive(x, scores, depth, least):
    best = scores.sum(axis=0).max()
    for column, cut in itertools.product(x.T, range(x.max(initial=0)) if depth else ()):
        sides = (column <= cut, column > cut)
        if min(map(np.sum, sides)) >= least:
            best = max(best, sum(exhaustive(x[side], scores[side], depth - 1, least) for side in sides))
    return best


@given(st.integers(0, 10**6), st.integers(1, 2), st.integers(1, 4))
def test_the_search_equals_exhaustive_search(seed, depth, least):
    rng = np.random.default_rng(seed)
    x, scores = rng.integers((2, 5, 7), size=(30, 3)), rng.normal(size=(30, 3))
    leaves = leaf_of(best_tree(x.T, scores, depth, least), x.T)
    assert np.bincount(leaves).min() >= least
    found = sum(scores[leaves == leaf].sum(axis=0).max() for leaf in np.unique(leaves))
    assert found == pytest.approx(exhaustive(x, scores, depth, least))


@pytest.mark.parametrize(
    ("low", "high", "rounded"),
    [
        (63.2, 67.9, 65),
        (0.123, 0.131, 0.13),
        (-0.4, 0.7, 0),
        (17, 18, 17),
        (0.25, 0.31, 0.3),
        (-2.7e-7, -2.2e-7, -2.5e-7),
        (1_700_000_012, 1_700_000_061, 1_700_000_050),
    ],
)
def test_a_threshold_is_as_round_as_its_neighbours_allow(low, high, rounded):
    assert roundest(np.array([low], float), np.array([high], float)) == rounded


def clinic(count, rng):
    """Surgery suits ward B above 60 years. Below that age, pills suit a pressure above 140. Doctors favour the old."""
    people = pd.DataFrame({"age": rng.integers(30, 90, count), "ward": rng.choice(list("ABC"), count)})
    people = people.assign(pressure=rng.normal(140, 15, count).round(), noise=rng.normal(size=count))
    best = np.where(people.age > 60, 2 * (people.ward == "B"), people.pressure > 140)
    means = people.age.to_numpy()[:, None] / 20 + np.eye(3)[best]
    return people, means, special.softmax(np.outer(people.age - 60, [-1, 0, 1]) / 40, axis=1)


def test_it_finds_a_rule_of_two_questions_in_confounded_rows_and_says_it_in_the_logs_words():
    rng = np.random.default_rng(0)
    people, means, habits = clinic(3000, rng)
    actions = (habits.cumsum(axis=1) > rng.random((3000, 1))).argmax(axis=1)
    log = people.assign(action=np.array(["none", "pills", "surgery"])[actions])
    log["reward"] = means[np.arange(3000), actions] + rng.normal(size=3000)
    run = fairdice.train(fairdice.load_dataset(log, state_columns=list(people)), learner="tree", max_depth=2)
    people, means, habits = clinic(20_000, rng)
    logged = np.sum(habits * means)
    assert np.sum(run.policy.probabilities(people) * means) - logged > 0.95 * (means.max(axis=1).sum() - logged)
    assert [rule["text"] for rule in run.summary["rules"]["rules"]] == [
        "If age <= 60 and pressure <= 140: none",
        "If age <= 60 and pressure > 140: pills",
        "If age > 60 and ward is not B: none",
        "If age > 60 and ward is B: surgery",
    ]
    edge = pd.DataFrame({"age": [60, 60, 61], "ward": "B", "pressure": [140, 141, 140], "noise": 0})
    np.testing.assert_array_equal(run.policy.probabilities(edge), np.eye(3))


def test_over_several_steps_it_pays_now_for_what_comes_later():
    """Mending costs 0.5 and sets the wear to 0. Otherwise the wear grows by 1, and a step pays 2, or 0 from wear 3."""
    rng = np.random.default_rng(0)
    wear, rows = rng.integers(4, size=300), []
    for _ in range(12):
        mend = 1 * (rng.random(300) < 0.3)
        rows.append((np.column_stack([wear, rng.normal(size=300)]), mend, (2 * (wear < 3) - 0.5 * mend)[:, None]))
        wear = np.minimum(wear + 1, 5) * (1 - mend)
    data = episodes(*(np.stack(part, axis=1) for part in zip(*rows, strict=True)), np.column_stack([wear, 0 * wear]))
    policy = fairdice.train(data, learner="tree", max_depth=1).policy
    assert policy.probabilities([[wear, 0] for wear in range(5)])[:, 1].tolist() == [0, 0, 1, 1, 1]


def test_continuous_actions_are_refused():
    data = episodes(np.ones((20, 1, 1)), np.linspace(0, 1, 20).reshape(20, 1, 1), np.ones((20, 1, 1)))
    with pytest.raises(fairdice.InputError, match="A tree needs discrete actions"):
        fairdice.train(data, learner="tree")


def visits_pay_for(good, **columns):
    visit = np.random.default_rng(0).random(len(good)) < 0.5
    return pd.DataFrame(columns).assign(action=np.where(visit, "visit", "letter"), reward=5 + visit * (2 * good - 1))


def test_a_tree_keeps_to_its_rules_beside_huge_values():
    count = np.resize([*range(10), 99_999_999], 1100)
    table = visits_pay_for(count > 3, state_count=count)
    run = fairdice.train(fairdice.load_dataset(table), learner="tree", max_depth=1)
    assert [rule["text"] for rule in run.summary["rules"]["rules"]][1] == "If state_count > 3: visit"
    assert ((run.policy.act(table) == "visit") == (count > 3)).all()


@pytest.mark.parametrize(
    ("values", "good", "rules"),
    [
        (["n", "s", "e", None], [1, 0, 0, 1], ["is not n: letter", "is n (or is missing): visit"]),
        (["n", "s", "e", None], [1, 0, 0, 0], ["is not n (or is missing): letter", "is n: visit"]),
        ([1, 2, 9, None], [0, 1, 1, 1], ["<= 1: letter", "> 1 (or is missing): visit"]),
    ],
)
def test_rules_say_where_a_missing_value_goes(values, good, rules):
    table = visits_pay_for(np.tile(good, 200), state_x=values * 200)
    run = fairdice.train(fairdice.load_dataset(table, missing="carry"), learner="tree", max_depth=1)
    assert [rule["text"] for rule in run.summary["rules"]["rules"]] == [f"If state_x {own}" for own in rules]
    assert list(run.policy.act(table[:4]) == "visit") == good


@pytest.mark.parametrize("steps", [1, 3])
def test_floors_hold_on_average_though_the_search_fits_noise(steps):
    """A call costs 1 and adds 0.5 for everyone, so the floor needs calls at 40% of the steps."""
    shares = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x, call = rng.normal(size=(1500, 3)), rng.integers(2, size=1500)
        table = pd.DataFrame(x).add_prefix("state_").assign(action=call, cost=call, sales=rng.normal(1 + call / 2))
        table = table.assign(id=table.index // steps, done=table.index % steps == steps - 1)
        data = fairdice.load_dataset(table, reward_columns="sales,cost", minimise="cost")
        policy = fairdice.train(data, learner="tree", objectives="cost", floor=f"sales={1.2 * steps}").policy
        shares.append(policy.probabilities(x)[:, 1].mean())
    assert np.mean(shares) == pytest.approx(0.4, abs=0.08)


def test_a_tree_that_only_seems_to_match_a_good_practice_warns():
    """The practice follows the sum of six columns, which two questions cannot."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 6))
    action = (x.sum(axis=1) > 0) ^ (rng.random(1500) < 0.2)
    reward = rng.normal(0.1 * action * x.sum(axis=1), 0.5)
    table = pd.DataFrame(x).add_prefix("state_").assign(action=1 * action, reward=reward)
    run = fairdice.train(fairdice.load_dataset(table), learner="tree")
    assert (run.policy.probabilities(x)[:, 1] - action) @ x.sum(axis=1) < 0
    assert any("below the logged practice" in warning for warning in run.summary["warnings"])
