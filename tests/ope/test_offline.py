"""Scores from a log alone, and the comparison for a review board."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import read_rows
from patients import FLAGS, patients

import fairdice
from fairdice.ope.fqe import follow_up


def coin_log(lengths, terminated, seed=0):
    """Action 1 is logged one time in five, and pays 2. The state says nothing."""
    rng, ends = np.random.default_rng(seed), np.cumsum(lengths) - 1
    actions, flags = rng.random(sum(lengths)) < 0.2, np.zeros((2, sum(lengths)), bool)
    flags[np.where(terminated, 0, 1), ends] = True
    states = np.ones(len(actions))
    return fairdice.Dataset.from_arrays(
        observations=states,
        next_observations=states,
        actions=1 * actions,
        rewards=2.0 * actions,
        terminals=flags[0],
        timeouts=flags[1],
    )


@pytest.mark.parametrize(("terminated", "value"), [(False, 2), (True, 1.875)])
def test_fqe_gives_the_hand_worked_values_of_a_random_policy(terminated, value):
    policy = fairdice.train(coin_log([3, 3], [False] * 2, seed=3), learner="random", gamma=0.5).policy
    scores = fairdice.evaluate(policy, dataset=coin_log([4] * 1000, [terminated] * 1000))["offline"]
    assert scores["mean_return"] == pytest.approx([4], rel=0.01) and scores["value_within_log"] == pytest.approx(
        1.875, rel=0.01
    )
    assert scores["value"] == pytest.approx(value, rel=0.01) and scores["changed"] == pytest.approx(0.5)
    assert scores["value_all_states"] == pytest.approx(1.425 if terminated else 2, abs=0.03)
    low, high = scores["intervals"]["logged_mean_return"][0]
    assert low < 1.6 < high and (high - low) / 2 == pytest.approx(1.96 * 1.6 / 1000**0.5, rel=0.3)


def test_follow_up_after_a_real_end_is_the_kaplan_meier_estimate():
    chances = follow_up(coin_log([1, 1, 2, 3, 3], [False, True, False, False, False]))
    np.testing.assert_allclose(chances, [[1, 0, 0], [0.25, 0.25, 0.5], [0, 1, 0], [0, 0, 1], [0, 0, 1]])


def test_training_data_is_left_out_or_warned_of(cli):
    cli("collect --env_name CounterfactualUnivariate --episodes 100 --out log.npz")
    cli("collect --env_name CounterfactualUnivariate --episodes 50 --seed 1 --out other.npz")
    for holdout in (0, 0.3):
        cli(f"train --dataset log.npz --learner random --eval_episodes 0 --holdout {holdout} --out run{holdout}")
    assert "100 of the 100 scored episodes are the policy's training data" in cli("evaluate run0 --dataset log.npz").err
    assert "training data" not in cli("evaluate run0 --dataset other.npz").err
    again = json.loads(cli("evaluate run0.3 --dataset log.npz --json").out)
    assert again["evaluation"] is None and again["offline"] == fairdice.Run("run0.3").summary["offline"]
    assert again["offline"]["episodes"] == 30


def test_the_metric_finds_an_additive_policy_unfair_where_noise_is_not_additive():
    world = {"env_name": "CounterfactualUnivariate", "env_kwargs": {"noise": "scaled"}}
    run = fairdice.train(learner="cf-fqi", counterfactual="additive", cf_model="linear", episodes=1000, **world)
    log, truth = fairdice.collect(**world, episodes=1000, seed=1), run.summary["evaluation"]["cf_metric"]
    right, wrong = (
        fairdice.evaluate(run, dataset=log, counterfactual=noise)["offline"] for noise in ("auto", "additive")
    )
    assert right["cf_noise"] == "location-scale" and right["cf_metric"] == pytest.approx(truth, abs=0.03)
    assert truth > 0.1 and wrong["intervals"]["cf_metric"][1] == 1
    assert any("that model misses something" in warning for warning in wrong["warnings"])
    assert right["intervals"]["logged_cf_metric"][0] < 0.005  # this log's actions are uniform, so perfectly fair


def test_images_are_refused():
    data = fairdice.Dataset.from_arrays(
        observations=np.zeros((8, 4, 4, 1), np.uint8), actions=np.arange(8) % 2, rewards=np.ones(8), horizon=4
    )
    with pytest.raises(fairdice.InputError, match="needs flat states"):
        fairdice.evaluate(fairdice.train(data, learner="random"), dataset=data)


def test_an_untidy_table_of_patients_goes_through_to_the_report(cli):
    frame = patients(3000)
    frame.to_csv("patients.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    assert (
        "--preference 1,1"
        in cli(
            "compare patients.csv --encoding cp1252 --first_episodes 600 --cf_model linear --out refused",
            FLAGS,
            status=2,
        ).err
    )
    quick = "--cf_model linear --q_model linear --unfairness_curve False"
    printed = cli("compare patients.csv --encoding cp1252 --preference 1,1 --out board", quick, FLAGS)
    assert "logged practice" in printed.out
    runs = {row["learner"]: fairdice.Run(Path("board") / row["run"]) for row in read_rows("board/results.csv")}
    unfairness = {learner: run.summary["offline"]["cf_metric"] for learner, run in runs.items()}
    assert (
        unfairness["random"] == 0
        and unfairness["cf-fqi"] < 0.15  # the worst of 15 pairs, and the smallest level has 100 people
        and min(unfairness["fqi-full"], unfairness["fqi-unaware"]) > 0.3
    )

    # The logged side of each group's figures can be counted in the table itself.
    held = frame[frame.Patient.isin(runs["cf-fqi"].record["holdout_episodes"]) & (frame.Sex == "male")].dropna(
        subset="Treatment"
    )
    scores = runs["cf-fqi"].summary["offline"]
    group = next(group for group in scores["groups"] if group["name"] == "Sex=male")
    assert (group["episodes"], group["decisions"]) == (held.Patient.nunique(), len(held))
    assert group["logged_action_rates"] == pytest.approx(
        held.Treatment.value_counts(normalize=True)[scores["actions"]].tolist()
    )
    assert group["logged_mean_return"] == pytest.approx(
        [held.Relief.sum() / group["episodes"], -held.Harm.sum() / group["episodes"]]
    )
    assert scores["intervals"]["value_within_log"][0] > scores["logged_value_within_log"]
    page = Path("board/report.html").read_text()
    for text in (
        "Value against unfairness",
        "Sex=male, Origin=île",
        "&lt;b&gt;north",
        "Harm (a harm)",
        "No data can prove",
        "Smoker: yes-or-no",
    ):
        assert text in page
    assert "<b>north" not in page

    # A later table needs no flags, though it lacks a category and a level.
    patients(300, seed=1).query("Smoker == 'never' and Origin != 'south'").to_csv("later.csv", index=False)
    later = fairdice.evaluate(runs["fqi-unaware"], dataset="later.csv")["offline"]
    assert later["logged_mean_return"][1] < 0 and "training data" not in " ".join(later["warnings"])
