import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_FLAGS, bandit, command, read_rows, walk
from scipy import stats

import fairdice
from fairdice.sweeps.folder import Sweep
from fairdice.sweeps.grid import plan_sweep
from fairdice.sweeps.ranking import Entry, Setting, problems, rank, sweep_entries
from fairdice.sweeps.slurm import minutes
from fairdice.training import folder


@pytest.fixture(autouse=True)
def log(in_own_folder):
    np.savez("log.npz", **walk([20] * 10, [True, False] * 5))


def stamps(sweep):
    return {path: path.stat().st_mtime_ns for path in Path(sweep).glob("*/policy.safetensors")}


def test_grids_extend_the_top_level_and_flags_override_them(cli):
    Path("s.yaml").write_text(
        "seed: [0, 1]\npreference: [1, 2]\ngrids:\n- {beta: [1e-3, 1], lambda: [0, 0.1]}\n- {learner: bc}\n"
    )
    assert cli("sweep s.yaml --dry_run --out x").out.splitlines()[-1] == "10 points"
    assert not Path("x").exists()
    configs = plan_sweep("s.yaml", {"seed": ["7"], "beta": ["1", "2", "3"]}).configs
    assert [config.run.learner for config in configs] == ["fairdice"] * 6 + ["bc"]
    assert {config.run.seed for config in configs} == {7} and configs[0].learner.preference == (1, 2)
    assert [c.learner.preference for c in plan_sweep(None, {"preference": ["1,2", "2,1"]}).configs] == [(1, 2), (2, 1)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--betas 1 2", "nearest is --beta"),
        ("--learner bc --beta 1 x", "--beta must be a number"),
        ("--dataset log.npz gone.npz", "no dataset at gone.npz"),
        ("--executor slurm --time soon --dataset log.npz", "minutes or"),
        ("wandb-sweep", "wandb sweep"),
    ],
)
def test_mistakes_stop_a_sweep_before_it_starts(cli, words, message):
    assert message in cli("sweep", words, "--out s", status=2).err
    assert not Path("s").exists()


def test_24_points_on_four_devices_compile_twice_and_equal_the_same_runs_alone():
    grid = (
        f"--dataset log.npz {TINY_FLAGS} --total_train_steps 100 --alpha 0 1 --beta 0.1 1 3 --lambda 0 0.1 --seed 0 1"
    )
    done = command(
        "sweep",
        grid,
        "--group_size 8 --out s",
        env={"JAX_NUM_CPU_DEVICES": "4", "JAX_LOG_COMPILES": "1", "JAX_PLATFORMS": "cpu"},
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert done.stderr.count("Compiling jit(advance)") == 2
    rows, states = read_rows("s/results.csv"), walk()["observations"]
    assert len(rows) == 24 and {row["status"] for row in rows} == {"ok"}
    assert {"alpha", "beta", "gradient_penalty_coeff", "seed", "run", "nsw", "offline_score"} <= rows[0].keys()
    for row in rows[1::5]:
        batched, alone = fairdice.Run(Path("s", row["run"])), fairdice.train(config=Path("s", row["run"]))
        assert batched.config["beta"] == float(row["beta"])
        np.testing.assert_allclose(batched.policy.act(states), alone.policy.act(states), atol=1e-4)
        np.testing.assert_allclose(batched.summary["mu"], alone.summary["mu"], atol=1e-4)
    assert len({fairdice.Run(Path("s", row["run"])).metrics[0]["critic/loss"] for row in rows}) >= 12


def test_a_point_that_diverges_or_is_refused_harms_no_other(cli):
    words = f"sweep --dataset log.npz {TINY_FLAGS} --mu_lr 1e6 0.01 --preference 1,1 1,1,1 --out s"
    assert "3 of 4 points failed" in cli(words).err
    rows = read_rows("s/results.csv")
    assert [row["status"] for row in rows] == ["failed", "failed", "ok", "failed"]
    assert "diverged" in rows[0]["error"] and "3 entries" in rows[1]["error"]
    survivor = fairdice.Run(Path("s", rows[2]["run"]))
    assert survivor.summary["mu"] == pytest.approx(fairdice.train(config=survivor.path).summary["mu"], abs=1e-4)
    assert "Resuming" not in cli(words).err
    assert "Resuming" in cli(words, "--retry_failed").err


def test_a_killed_sweep_resumes_and_repeats_no_finished_point(cli):
    words = f"sweep --dataset log.npz {TINY_FLAGS} --total_train_steps 3000 --seed 0 1 2 3 --group_size 1 --out s"
    process = subprocess.Popen([sys.executable, "-m", "fairdice", *words.split()], stderr=subprocess.DEVNULL)
    while not Path("s/results.csv").exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    before = {path: stamp for path, stamp in stamps("s").items() if path.with_name("summary.json").exists()}
    assert 0 < len(before) < 4
    cli(words)
    assert before.items() < stamps("s").items()
    assert [row["status"] for row in read_rows("s/results.csv")] == ["ok"] * 4


def test_a_grown_sweep_keeps_its_points_and_flags_changed_data_and_code(cli, monkeypatch):
    words = f"sweep --dataset log.npz {TINY_FLAGS} --group_size 1 --out s --seed"
    cli(words, "0")
    first = stamps("s")
    cli(words, "0 1")
    assert [row["changed"] for row in read_rows("s/results.csv")] == ["", ""]
    np.savez("log.npz", **walk([20] * 10, [True, False] * 5, seed=1))
    assert "The data changed after 2 finished" in cli(words, "0 1 2").err
    monkeypatch.setattr(folder, "code_fingerprint", lambda *names: "other")
    cli(words, "0 1 2")
    assert [row["changed"] for row in read_rows("s/results.csv")] == ["data and code", "data and code", "code"]
    assert first.items() < stamps("s").items()


def test_datasets_and_outside_learners_can_be_swept(cli):
    np.savez("a.npz", **bandit())
    np.savez("b.npz", **bandit([(1, 1), (2, 3)]))
    cli("sweep --dataset a.npz b.npz --learner my_learners:MeanReward --rate 0 0.2 --out s")
    means = [fairdice.Run(Path("s", row["run"])).summary["means"] for row in read_rows("s/results.csv")]
    np.testing.assert_allclose(means, [[0, 0], [3, 1], [0, 0], [2, 5]], atol=1e-4)


def test_settings_are_ranked_by_their_mean_and_not_by_a_lucky_seed():
    scores = {"lucky": [9, 1, 2], "steady": [5, 6, 4], "fragile": [8, 8, None], "over budget": [9, 9, 9]}
    settings = [
        Setting(
            name, {}, [Entry(None, {}, {"nsw": own, "missed_constraints": name == "over budget"}) for own in values]
        )
        for name, values in scores.items()
    ]
    assert [setting.label for setting in rank(settings, "nsw")] == ["steady", "lucky", "over budget", "fragile"]
    assert settings[1].estimate("nsw") == pytest.approx((5, *stats.t.interval(0.95, 2, 5, 3**-0.5)))


@pytest.mark.parametrize(
    ("limit", "expected"), [("90", 90), ("1:30", 2), ("04:00:00", 240), ("1-2", 1560), ("2-00:30:00", 2910)]
)
def test_slurm_time_limits(limit, expected):
    assert minutes(limit) == expected


@pytest.mark.parametrize("executor", ["submitit-local", "slurm"])
def test_jobs_through_submitit(executor):
    pytest.importorskip("submitit", reason="needs the slurm extra")
    if executor == "slurm" and not (os.environ.get("FAIRDICE_TEST_SLURM") and shutil.which("sbatch")):
        pytest.skip("needs the private Slurm of scripts/local_slurm.sh")
    Path("s.yaml").write_text(
        f"executor: {executor}\nslurm: {{partition: local, time: '10', points_per_job: 2}}\nmu_lr: [0.01, 0.02, 1e6]\n"
    )
    done = command(f"sweep s.yaml --dataset log.npz {TINY_FLAGS} --out s", timeout=600)
    assert done.returncode == 0 and "Submitted 2 job(s)" in done.stderr, done.stderr
    rows = read_rows("s/results.csv")
    assert [row["status"] for row in rows] == ["ok", "ok", "failed"]
    job = fairdice.Run(Path("s", rows[1]["run"]))
    assert job.summary["mu"] == pytest.approx(fairdice.train(config=job.path).summary["mu"], abs=1e-4)


def settings_of(sweep):
    return problems(sweep_entries(Sweep(sweep)))


def test_runs_on_two_versions_of_a_file_are_ranked_apart(cli):
    cli("sweep --dataset log.npz --learner random --seed 0 --out s")
    np.savez("log.npz", **walk([20] * 10, [True, False] * 5, seed=1))
    cli("sweep --dataset log.npz --learner random --seed 1 2 --out s")
    found = settings_of("s")
    assert [len(setting.entries) for (setting,) in found.values()] == [1, 2] and all("(data " in own for own in found)


def test_scores_on_other_scales_are_ranked_apart(cli):
    cli("sweep --dataset log.npz --learner random --relative False True --out s")
    assert [*settings_of("s")] == ["log relative=False", "log relative=True"]


def test_a_point_that_a_later_grid_spells_out_is_no_further_seed(cli):
    cli("sweep --dataset log.npz --learner random --out s")
    cli("sweep --dataset log.npz --learner random --seed 0 1 --out s")
    ((setting,),) = settings_of("s").values()
    assert [entry.settings["seed"] for entry in setting.entries] == [0, 1]


def test_the_table_has_both_the_welfare_and_its_name_and_flags_an_edited_one(cli, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("edited.py").write_text("def roots(returns):\n    return (returns**0.5).sum()\n")
    words = "sweep --env_name MO-RandomMOMDP --learner fairdice-tabular --welfare edited:roots --out s"
    cli(words)
    (row,) = read_rows("s/results.csv")
    assert row["welfare_setting"] == "edited:roots"
    assert float(row["welfare"]) == pytest.approx(np.sqrt(np.array(row["mean_return"].split(","), float)).sum())
    Path("edited.py").write_text("def roots(returns):\n    return 2 * (returns**0.5).sum()\n")
    folder.code_fingerprint.cache_clear()
    assert "The code changed after 1 finished" in cli(words).err
