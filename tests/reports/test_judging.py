"""Which episodes a policy is scored on, and that policies are compared under one set of terms."""

import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, bandit, read_rows
from hypothesis import given
from hypothesis import strategies as st
from tasks import episodes

import fairdice
from fairdice.config.run import resolve
from fairdice.data.task import Levels
from fairdice.ope.unseen import episode_marks, unseen_episodes
from fairdice.training.observer import Observer
from fairdice.training.single import train_one


def pure_luck(count=1200):
    """Eighty states in which no action matters, so that a table of them is all noise."""
    rng = np.random.default_rng(0)
    table = {"state": rng.integers(80, size=count), "action": rng.integers(2, size=count)}
    pd.DataFrame(table | {"reward": rng.normal(size=count)}).to_csv("log.csv", index=False)
    return {"dataset": "log.csv", "learner": "fairdice-tabular", "alpha": 0, "beta": 0.01}


def test_cross_fitting_scores_everyone_and_gives_no_credit_for_what_was_memorised():
    run = fairdice.train(**pure_luck(), cross_fit=4, out="run")
    honest, flattered = run.summary["offline"], fairdice.evaluate(run, dataset="log.csv")["offline"]
    assert (honest["episodes"], honest["cross_fit"], honest["verdict"]) == (1200, 4, ["unclear"])
    assert flattered["verdict"] == ["better"] and "flatter" in flattered["warnings"][0]
    # Policies that are all luck double the variance of their gain.
    assert np.ptp(honest["intervals"]["gain"]) > 1.25 * np.ptp(flattered["intervals"]["gain"])
    whole = fairdice.train(**pure_luck()).policy
    np.testing.assert_array_equal(run.policy.probabilities(np.arange(80)), whole.probabilities(np.arange(80)))
    assert not Path("run/cross_fit").exists()


def test_an_interrupted_cross_fit_resumes_to_the_same_evidence():
    class Stop(Observer):
        def progress(self, stage, share):
            if stage.startswith("Fold 2"):
                raise KeyboardInterrupt

    flags = pure_luck(300) | {"cross_fit": 3}
    with pytest.raises(KeyboardInterrupt):
        train_one(resolve(flags | {"out": "run"}), Stop())
    assert fairdice.Run("run").fold(0).finished and not fairdice.Run("run").fold(1).finished
    assert fairdice.train(**flags, out="run").summary["offline"] == fairdice.train(**flags).summary["offline"]


def coins(seed, count, steps, states=2):
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=(count, steps))
    return episodes(rng.integers(states, size=(count, steps, 1)), actions, 1.0 * actions[:, :, None])


@given(st.integers(0, 2**32 - 2), st.sampled_from([1, 2, 4, 8]), st.sampled_from([1, 2, 30]))
def test_a_fresh_log_of_a_small_world_is_not_taken_for_training_data_but_a_part_of_that_is(seed, steps, states):
    trained = coins(seed, 400, steps, states)
    for seen in (episode_marks(trained), episode_marks(trained)[:, :2]):
        scored, warnings = unseen_episodes(coins(seed + 1, 300, steps, states), seen)
        assert scored.all() and not warnings
        assert "300 of the 300" in unseen_episodes(trained.select(range(100, 400)), seen)[1][0]


def test_episodes_are_known_by_their_steps_and_not_by_their_outline_or_their_id():
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(50, 4, 1)), rng.integers(2, size=(50, 4))
    seen = episode_marks(episodes(states, actions, np.ones((50, 4, 1))))
    assert not unseen_episodes(episodes(states[:, [0, 2, 1, 3]], 1 - actions, np.ones((50, 4, 1))), seen)[1]
    assert "10 of the 10" in unseen_episodes(episodes(states[40:], actions[40:], np.ones((10, 4, 1))), seen)[1][0]


def test_a_later_export_is_noticed_though_episodes_have_grown_and_numbers_are_rounded():
    rng = np.random.default_rng(0)
    states, actions, rewards = rng.normal(size=(50, 4, 2)), rng.integers(2, size=(50, 4)), rng.normal(size=(50, 4, 1))
    seen = episode_marks(episodes(states[:, :3], actions[:, :3], rewards[:, :3]))
    assert "50 of the 50 scored episodes begin as" in unseen_episodes(episodes(states, actions, rewards), seen)[1][0]
    assert unseen_episodes(episodes(states.round(3), actions, rewards.round(3)), seen)[1]
    assert unseen_episodes(episodes(states.round(2), actions, 100 * rewards), seen)[1]
    assert not unseen_episodes(episodes(rng.normal(size=(50, 4, 2)), actions, rewards), seen)[1]


@pytest.mark.parametrize(("count", "steps"), [(25_000, 1), (2, 30_000)])
def test_an_episodes_mark_is_the_checksum_of_its_rows_however_large_the_log(count, steps):
    data = coins(0, count, steps, states=1000)
    rows = np.column_stack([data.observations, data.actions, data.rewards]).astype("<f4").reshape(count, -1)
    assert episode_marks(data)[:, 2].tolist() == [zlib.crc32(own.tobytes()) for own in rows]


def cells(text, label):
    return re.split(r"\s{2,}", next(line for line in text.splitlines() if line.startswith(label)))


def test_compare_judges_cloning_by_the_discount_and_the_weights_that_were_given(cli):
    """Every step pays (1, 2) or (3, 0), which the weights 1,1 would not tell apart."""
    actions = np.random.default_rng(0).integers(2, size=(200, 3))
    data = episodes(np.random.default_rng(1).normal(size=(200, 3, 1)), actions, np.array([[1.0, 2], [3, 0]])[actions])
    data.replace(groups=np.arange(200)[:, None] % 2, task=data.task.replace(sensitive=(Levels("z", (0, 1)),))).save(
        "log.npz"
    )
    flags = "--gamma 0.5 --preference 1,10 --total_train_steps 50 --hidden_dim 4 --cf_model linear --q_model linear"
    printed = cli("compare log.npz --learner bc --counterfactual additive --out board", flags).out
    assert "weights 1,10, discounted by 0.5 a step" in printed
    assert float(cells(printed, "cf-fqi")[1].split()[0]) == pytest.approx(21 * 1.75, abs=0.1)
    assert float(cells(printed, "bc")[1].split()[0]) == pytest.approx(12 * 1.75, rel=0.15)


def test_runs_at_different_discounts_are_reported_by_their_plain_returns(cli):
    coins(0, 300, 3).save("log.npz")
    for learner, gamma in (("random", 0.1), ("fqi-unaware", 0.9)):
        cli(f"train --dataset log.npz --learner {learner} --holdout 0.5 --gamma {gamma} --out runs/{gamma}")
    cli("report runs")
    table = re.search(r"<h3>From the log alone.*?</table>", Path("runs/report.html").read_text())[0]
    assert "summed over the follow-up of up to 3 steps" in table and "discounted" not in table
    assert [float(own) for own in re.findall(r"(?:random|unaware)</td><td>([\d.]+)", table)] == [3, 1.5]


def test_a_sweep_ranks_by_the_welfare_that_it_trained_for_and_gives_an_offline_interval(cli):
    """Under weights of 9 to 1 the best lottery is 90% to 10%, which plain Nash welfare ranks below an even one."""
    np.savez("log.npz", **bandit(((1.0, 0), (0, 1.0)), (500, 500)))
    flags = "--dataset log.npz --learner fairdice-tabular random --beta 0.001 100 --holdout 0.5 --out grid"
    printed = cli("sweep --preference 9,1 --alpha 1", flags).out
    table = printed[printed.index("ranked offline") :].splitlines()
    assert "alpha 1, weights 9,1" in table[1] and table[3].startswith("fairdice-tabular beta=0.001")
    best, _, coin = read_rows("grid/results.csv")
    assert float(best["offline_welfare"]) == pytest.approx(9 * np.log(0.9) + np.log(0.1), abs=0.02)
    assert float(coin["offline_welfare"]) == pytest.approx(10 * np.log(0.5))
    assert float(best["offline_score"]) < float(coin["offline_score"])
    assert float(best["offline_welfare_low"]) < float(best["offline_welfare"]) < float(best["offline_welfare_high"])
    assert re.search(r"\[-[\d.]+, -[\d.]+\]", table[3])


@pytest.mark.parametrize("criterion", ["mean", "episode"])
def test_a_simulator_reports_the_welfare_that_is_asked_for(criterion):
    run = fairdice.train(
        env_name="fruit-tree-v0", learner="random", episodes=50, eval_alpha=2, eval_criterion=criterion
    )
    returns = fairdice.collect("fruit-tree-v0", episodes=50).returns()
    expected = -np.sum(1 / returns.mean(axis=0)) if criterion == "mean" else -np.sum(1 / returns, axis=1).mean()
    assert run.summary["data"]["welfare"] == pytest.approx(expected)
    again = fairdice.evaluate(run, alpha=0, criterion=criterion)["evaluation"]
    assert again["welfare"] == pytest.approx(sum(again["mean_return"]))


def test_a_sweep_with_offline_scores_from_the_last_release_resumes_and_is_reported(cli):
    shutil.copytree(ROOT / "tests" / "fixtures" / "v3", ".", dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in Path("scored").glob("*/summary.json")}
    flags = "--env_name CounterfactualUnivariate --episodes 40 --eval_episodes 4 --learner random --holdout 0.5"
    cli("sweep --gamma 0.5 0.9 --out scored", flags)
    assert len(read_rows("scored/results.csv")) == 2 and before == {path: path.read_bytes() for path in before}
    cli("report scored")
    page = Path("scored/report.html").read_text()
    assert "Policy (estimated)" in page and "Value against unfairness" in page
    assert resolve({"config": str(next(iter(before)).parent)}).evidence.estimator == "direct"
