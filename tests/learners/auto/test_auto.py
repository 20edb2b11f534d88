"""`--beta auto` against optima that are worked out by hand."""

from pathlib import Path

import numpy as np
import pytest
from helpers import bandit, read_rows
from tasks import driven, drivers, episodes, safe_or_risky, stock

import fairdice
from fairdice import Dataset
from fairdice.config.run import resolve

SMALL = {"hidden_dim": 32, "num_layers": 2, "total_train_steps": 1000}


def first_action(data, observation, **settings):
    run = fairdice.train(data, **SMALL | settings)
    return run.policy.probabilities(observation)[:, 0].mean(), run.summary


@pytest.mark.parametrize("luck", ["reward", "next state"])
def test_luck_gets_no_credit_although_a_small_beta_chases_it(luck):
    data = safe_or_risky(luck, seed=0)
    firsts = np.hstack([np.eye(4)[[0] * 200], np.random.default_rng(1).normal(size=(200, 1))])
    safe, summary = first_action(data, firsts)
    assert safe > 0.9 and summary["learner"] == "fairdice-auto" and summary["auto"]["improves"]
    assert first_action(data, firsts, beta=0.05)[0] < 0.5


# As in test_learners: p = 1 / (1 + 3^(1 - 1 / alpha)).
@pytest.mark.parametrize(("alpha", "expected"), [(0, 1), (1, 0.5), (2, 0.366)])
def test_the_alpha_fair_lottery_is_found_in_any_units(alpha, expected):
    data = Dataset.from_arrays(**bandit(((3e4, 0), (0, 1e4)), (750, 250)))
    assert first_action(data, [[1.0]], alpha=alpha)[0] == pytest.approx(expected, abs=0.06)


def test_a_log_in_which_actions_do_not_matter_is_cloned_with_a_warning():
    rng = np.random.default_rng(0)
    data = episodes(
        rng.normal(size=(200, 5, 1)), rng.choice(2, (200, 5), p=[0.7, 0.3]), rng.exponential(size=(200, 5, 2))
    )
    found, summary = first_action(data, rng.normal(size=(200, 1)))
    assert found == pytest.approx(0.7, abs=0.05) and summary["beta"] is None
    assert "cannot show an improvement" in " ".join(summary["warnings"])


def test_single_transitions_are_chained_to_reach_a_later_reward():
    """In state 0, action 0 pays nothing and leads to state 1, which pays 10. Action 1 pays 1 and stays."""
    state, action = np.random.default_rng(0).integers(2, size=(2, 1000, 1))
    rewards, following = np.where(state, 10.0, action)[:, :, None], ((state == 0) & (action == 0))[:, 0] * 1
    data = episodes(np.eye(2)[state], action, rewards, np.eye(2)[following])
    assert first_action(data, [[1, 0]])[0] > 0.9
    assert first_action(data, [[1, 0]], gamma=0.05)[0] < 0.1


def test_one_long_episode_is_enough():
    actions = np.random.default_rng(0).choice(2, (1, 1000), p=[0.8, 0.2])
    data = episodes(np.ones((1, 1000, 1)), actions, np.eye(2)[actions], np.ones((1, 1)))
    even, summary = first_action(data, [[1.0]])
    assert even == pytest.approx(0.5, abs=0.08) and "build up slowly" not in " ".join(summary["warnings"])
    assert "build up slowly" in " ".join(first_action(data, [[1.0]], preference="0,1")[1]["warnings"])


def test_a_policy_keeps_a_slow_stock_near_the_logs_and_says_so():
    idle, summary = first_action(stock(0), [[2.0]])
    assert 0.11 < 1 - idle < 0.2 and "build up slowly" in " ".join(summary["warnings"])
    assert first_action(stock(0), [[2.0]], guard_slow=False)[0] < 0.8


def test_a_continuous_decision_moves_to_the_nash_optimum():
    """log a + 3 log (1 - a) is largest at a = 1 / 4."""
    rng = np.random.default_rng(0)
    dose = rng.random((1000, 1, 1))
    data = episodes(rng.normal(size=(1000, 1, 1)), dose, np.concatenate([dose, 1 - dose], axis=2))
    policy = fairdice.train(data, preference="1,3", **SMALL).policy
    assert policy.act(rng.normal(size=10_000), seed=0).mean() == pytest.approx(0.25, abs=0.03)


def test_the_fairest_style_is_chosen_and_scored_from_the_log():
    speeds = np.random.default_rng(0).beta(1, 2.5, 100)
    run = fairdice.train(drivers(speeds), holdout=0.3, regimens=0, **SMALL)
    returns, offline = driven(run.policy).mean(axis=0), run.summary["offline"]
    assert run.policy.act([[0.55]])[0, 0] == pytest.approx(0.577, abs=0.06) and speeds.mean() < 0.35
    assert run.summary["auto"]["route"] == "styles" and run.summary["auto"]["improves"]
    assert run.summary["effective_sample_share"] is None
    np.testing.assert_allclose(offline["mean_return"], returns, rtol=0.02)
    low, high = offline["intervals"]["score"]
    assert offline["logged_score"] < low < high < low + 0.1 and offline["score"] == pytest.approx(
        np.log(returns).sum(), abs=0.02
    )
    assert not offline["warnings"]


def test_a_policy_that_leaves_the_logs_support_is_flagged(cli):
    drivers(np.random.default_rng(0).beta(1, 2.5, 100)).save("log.npz")
    cli("train --dataset log.npz --learner random --holdout 0.3 --out run")
    printed = cli("evaluate run --dataset log.npz")
    assert "leaves the data's support" in printed.err and "NSW of mean returns" in printed.out
    cli("report run")
    assert "Policy (estimated)" in Path("run/report.html").read_text()


@pytest.mark.parametrize("seed", [1, 3])
def test_where_driving_does_not_matter_the_clone_is_kept_with_a_warning(seed):
    rng = np.random.default_rng(seed)
    summary = fairdice.train(
        drivers(rng.random(70), lambda speed, _: rng.exponential(size=(len(speed), 2))), **SMALL
    ).summary
    assert summary["auto"]["styles"] == ["the clone"] and "cannot show an improvement" in " ".join(summary["warnings"])


def test_specialists_are_mixed_for_the_mean_and_never_within_an_episode():
    def pay(speed, action):
        return np.hstack([np.maximum(speed, 0), np.maximum(-speed, 0)]) + 0.01

    policy = fairdice.train(drivers(np.repeat([0.8, -0.8], [56, 14]), pay), **SMALL).policy
    returns = driven(policy, pay)
    assert np.mean(returns[:, 0] > returns[:, 1]) == pytest.approx(0.5, abs=0.12) and returns.max(axis=1).min() > 20
    with pytest.raises(fairdice.InputError, match="start"):
        policy.act([[0.0]])


@pytest.mark.parametrize(
    ("flags", "learner", "beta"),
    [
        ({}, "fairdice-auto", "auto"),
        ({"learner": "FairDICE", "beta": "Auto", "lambda": 0.1}, "fairdice-auto", "auto"),
        ({"config": "published", "beta": "auto"}, "fairdice-auto", "auto"),
        ({"learner": "fairdice-auto", "beta": 2}, "fairdice", 2),
        ({"loss_kind": "wrong-broadcast"}, "fairdice", None),
        ({"learner": "optidice"}, "optidice", None),
        ({"learner": "bc", "beta": "auto"}, "bc", None),
    ],
)
def test_beta_picks_the_learner_and_the_stored_settings_pick_it_again(flags, learner, beta):
    stored = resolve(flags).flat()
    assert (stored["learner"], stored.get("beta")) == (learner, beta) and resolve(stored).flat() == stored


def test_a_flag_that_picks_the_published_objective_is_named(cli):
    np.savez("log.npz", **bandit())
    words = "train --dataset log.npz --nu_lr 0.001 --total_train_steps 0"
    assert "Because of --nu_lr" in cli(words).err and "Because of" not in cli(words, "--beta 0.1").err


def test_a_sweep_mixes_auto_with_numbers_and_is_not_trained_twice(cli):
    np.savez("log.npz", **bandit(((3e4, 0), (0, 1e4)), (750, 250)))
    words = "sweep --dataset log.npz --beta auto 1 --holdout 0.2 --hidden_dim 32 --num_layers 2 --out grid"
    cli(words, "--total_train_steps 1000")
    rows = read_rows("grid/results.csv")
    assert [(row["learner"], row["beta"]) for row in rows] == [("fairdice-auto", "auto"), ("fairdice", "1.0")]
    assert float(rows[0]["offline_score"]) == pytest.approx(np.log(1.5e4 * 0.5e4), abs=0.02)
    cli(words, "--total_train_steps 1000")
    cli("report grid")
    assert read_rows("grid/results.csv") == rows


@pytest.mark.parametrize(
    ("count", "steps", "action", "criterion"),
    [(1, 1, 0, "mean"), (1, 1, 0, "episode"), (9, 25, 0.5, "episode")],
)
def test_a_tiny_constant_log_is_cloned_without_a_claim(count, steps, action, criterion):
    data = episodes(np.ones((count, steps, 1)), np.full((count, steps), action), np.ones((count, steps, 2)))
    summary = fairdice.train(data, criterion=criterion, total_train_steps=0, trials=8, hidden_dim=4).summary
    assert not summary["auto"]["improves"]


def test_a_sweep_advances_ensembles_side_by_side_as_it_would_alone(cli):
    """Over a few updates, since the two drift apart with more on some CPUs. Another seed's loss differs by 1.4%."""
    drivers(np.random.default_rng(0).random(20)).save("log.npz")
    flags = "--dataset log.npz --hidden_dim 4 --num_layers 1 --total_train_steps 3 --trials 8 --ensemble 2 --regimens 0"
    cli("sweep --seed 0 1 --doubt 0.05 0.5 --group_size 4 --out grid", flags)
    cli("train --seed 1 --doubt 0.5 --out alone", flags)
    row = next(row for row in read_rows("grid/results.csv") if (row["seed"], row["doubt"]) == ("1", "0.5"))
    together, alone = (fairdice.Run(path).metrics[-1] for path in (f"grid/{row['run']}", "alone"))
    for name in ("policy/loss", "model/error"):
        assert together[name] == pytest.approx(alone[name], rel=3e-3)
