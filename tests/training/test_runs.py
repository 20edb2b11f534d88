"""What a run leaves, and what happens when it is repeated, killed or given the wrong folder."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import TINY, TINY_FLAGS, bandit, command, flat, shared, walk, write_d4morl
from safetensors.numpy import load_file

import fairdice
from fairdice import Dataset, InputError
from fairdice.base.files import atomic
from fairdice.training import engine
from fairdice.training.checkpoint import checkpoint_step


@pytest.fixture
def log():
    np.savez("log.npz", **walk([20] * 10, [True, False] * 5))
    return "log.npz"


def assert_same_policy(left, right):
    ours, theirs = (load_file(Path(folder, "policy.safetensors")) for folder in (left, right))
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_run_leaves_its_files_and_its_config_repeats_it(cli, log):
    printed = cli(f"train --dataset={log} --out a --lambda 0 --layer-norm true --seed 3", TINY_FLAGS)
    assert "Data's behaviour" in printed.out and "Training" in printed.err
    assert contents("a").keys() == {
        "config.yaml",
        "policy.safetensors",
        "metrics.jsonl",
        "checkpoint.safetensors",
        "summary.json",
        "run.json",
    }
    summary = json.loads(Path("a/summary.json").read_text())
    assert (summary["learner"], summary["steps"], summary["evaluation"], len(summary["mu"])) == (
        "fairdice",
        400,
        None,
        2,
    )
    assert [line["step"] for line in fairdice.Run("a").metrics] == [100, 200, 300, 400]
    cli("train --config a/config.yaml")
    assert_same_policy("a", next(Path("runs").iterdir()))


def test_data_in_memory_is_kept_so_that_the_run_can_be_repeated(log):
    run = fairdice.train(fairdice.load_dataset(log, first_episodes=5), out="a", **TINY)
    Path(log).unlink()
    assert_same_policy(run.path, fairdice.train(config="a").path)


def test_the_loop_compiles_once_whatever_the_traced_values_and_log_interval(log):
    fairdice.train(log, **TINY)
    before = engine.advance._cache_size()
    run = fairdice.train(log, **{**TINY, "log_interval": 130}, alpha=0, beta=3, gamma=0.5, policy_lr=1e-2, seed=5)
    assert engine.advance._cache_size() == before
    assert [line["step"] for line in run.metrics] == [130, 260, 390, 400]


def test_another_run_is_not_overwritten(cli, log):
    cli(f"train --dataset {log} --out a --beta 3", TINY_FLAGS)
    before = contents("a")
    assert "finished already" in cli(f"train --dataset {log} --out a --beta 3", TINY_FLAGS).err
    assert "beta is 3.0 there and 2.0 here" in cli(f"train --dataset {log} --out a --beta 2", TINY_FLAGS, status=2).err
    assert "beta is 3.0 there" in cli(f"train --dataset {log} --out a", TINY_FLAGS, status=2).err
    assert "learner is fairdice there" in cli(f"train --dataset {log} --out a --learner bc", TINY_FLAGS, status=2).err
    np.savez(log, **walk(seed=1))
    assert "other data" in cli(f"train --dataset {log} --out a --beta 3", TINY_FLAGS, status=2).err
    assert contents("a") == before
    Path("a/run.json").unlink()
    assert "not this run's folder" in cli(f"train --dataset {log} --out a", status=2).err


def test_a_new_default_does_not_change_a_resumed_run(log):
    fairdice.train(log, out="a", gamma=0.5, **TINY)
    shutil.copytree("a", "b")
    record = json.loads(Path("b/run.json").read_text())
    record["given"].remove("gamma")  # as if 0.5 had been the default then
    Path("b/run.json").write_text(json.dumps(record))
    for name in ("summary.json", "policy.safetensors", "checkpoint.safetensors"):
        Path("b", name).unlink()
    assert_same_policy("a", fairdice.train(log, out="b", **TINY).path)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_resumes_to_the_same_result(cli, log, stop, status):
    words = f"train --dataset {log} {TINY_FLAGS} --total_train_steps 4000 --out"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job it is ignored, as children inherit
    process = subprocess.Popen(
        [sys.executable, "-m", "fairdice", *words.split(), "a"],
        stderr=subprocess.PIPE,
        text=True,
    )
    while not checkpoint_step(Path("a/checkpoint.safetensors")) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1] and process.returncode == status
    with Path("a/metrics.jsonl").open("a") as file:
        file.write('{"step": 99')
    assert "has not finished" in cli("evaluate a", status=2).err
    # As commands too, since this process compiles with other flags, and so rounds otherwise.
    assert "Resuming a from update" in command(words, "a", check=True).stderr
    command(words, "b", check=True)
    assert_same_policy("a", "b")
    assert fairdice.Run("a").metrics == fairdice.Run("b").metrics


def test_divergence_stops_the_run_with_its_cause_and_keeps_a_good_checkpoint(cli, log):
    printed = cli(f"train --dataset {log} --out a --mu_lr 1e6", TINY_FLAGS, status=1).err
    assert "critic/loss" in printed and re.search(r"non-finite at update \d\. ", printed)
    assert not Path("a/policy.safetensors").exists()
    assert all(np.isfinite(array).all() for array in load_file("a/checkpoint.safetensors").values())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--device tpu", "finds no tpu"),
        ("--objectives reward_7", "objectives are reward_0, reward_1"),
        ("--env_name MO-GroupFair", "shape (3,), actions 2 continuous"),
        ("--preference 1,2,3", "3 entries"),
        ("--beta 1 2", "only `fairdice sweep` takes"),
        ("--beta", "needs a value"),
        ("--out log.npz/run", "is a file"),
    ],
)
def test_a_mistake_exits_with_2_before_anything_is_written(cli, log, flags, message):
    assert message in cli(f"train --dataset {log}", TINY_FLAGS, flags, status=2).err
    assert os.listdir() == [log]  # noqa: PTH208


def test_a_nan_reward_never_reaches_training(cli):
    arrays = bandit()
    arrays["rewards"][7, 1] = np.nan
    np.savez("log.npz", **arrays)
    assert "row 7" in cli("train --dataset log.npz", status=2).err


def test_held_out_episodes_are_recorded_and_unseen():
    arrays = bandit([(1, 1)] * 4, [1] * 4)
    run = fairdice.train(Dataset.from_arrays(**arrays), learner="bc", holdout=0.5, policy_lr=0.05, **TINY)
    held = run.record["holdout_episodes"]
    assert len(held) == 2 and run.policy.probabilities([[1]])[0, held].sum() < 0.01


def test_only_the_chosen_objectives_count():
    run = fairdice.train(
        Dataset.from_arrays(**bandit()), objectives="1", beta=0.02, gamma=0, policy_lr=0.05, nu_lr=0.01, **TINY
    )
    assert run.policy.probabilities([[1]])[0, 1] > 0.95
    assert run.summary["data"]["nsw_of_mean"] == pytest.approx(np.log(0.25)) and run.summary["data"]["mean_return"] == [
        2.25,
        0.25,
    ]


def test_collect_train_evaluate_and_collect_again_in_an_mo_gymnasium_task(cli):
    cli("collect --env_name fruit-tree-v0 --episodes 300 --out tree.npz")
    printed = cli(
        "train --dataset tree.npz --out a --eval_episodes 50 --learner fairdice-tabular --beta 0.03 --alpha 0"
    )
    summary, best_leaf = fairdice.Run("a").summary, fairdice.load_dataset("tree.npz").returns().sum(axis=1).max()
    assert "Jain's index" in printed.out and "Worst-off" in printed.out
    # Alpha 0 maximises the plain sum, and the best leaf of the tree is in the log.
    assert sum(summary["data"]["mean_return"]) + 2 < sum(summary["evaluation"]["mean_return"])
    assert sum(summary["evaluation"]["mean_return"]) == pytest.approx(best_leaf, abs=0.3)
    assert json.loads(cli("evaluate a --json").out) == {"evaluation": summary["evaluation"], "offline": None}
    assert json.loads(cli("evaluate --json a --episodes 7").out)["evaluation"]["episodes"] == 7
    refusal = cli("evaluate a --env_name MO-GroupFair", status=2).err
    assert "fruit-tree-v0" in refusal and "MO-GroupFair" in refusal
    cli("collect --env_name fruit-tree-v0 --policy a --episodes 200 --out again.npz")
    assert "a saved fairdice-tabular policy" in cli("inspect again.npz").out
    assert fairdice.load_dataset("again.npz").returns().sum(axis=1).mean() == pytest.approx(best_leaf, abs=0.3)


def test_group_fair_is_the_default_task_and_keeps_its_keywords(cli):
    cli('train --env_kwargs {"horizon":5} --episodes 20 --out a', TINY_FLAGS)
    stored = yaml.safe_load(Path("a/config.yaml").read_text())
    assert (stored["env_name"], stored["eval_episodes"]) == ("fairdice/MO-GroupFair-v0", 400)
    scores = fairdice.evaluate("a", env_name="MO-GroupFair")["evaluation"]
    assert (scores["mean_length"], len(scores["mean_return"])) == (5, 100)
    assert "finished already" in cli('train --env_kwargs {"horizon":5} --episodes 20 --out a', TINY_FLAGS).err


def test_a_d4morl_pickle_gives_the_same_run_as_the_collected_file(cli):
    pytest.importorskip("mujoco", reason="needs the mujoco extra")
    task = "--env_name MO-HalfCheetah-v2 --quality amateur --preference_dist wide"
    cli("collect", task, "--episodes 3 --out collected.npz --policies", shared("pgmorl"))
    write_d4morl(
        "data/MO-HalfCheetah-v2/MO-HalfCheetah-v2_50000_amateur_wide.pkl", flat(fairdice.load_dataset("collected.npz"))
    )
    cli("train --dataset collected.npz --eval_episodes 2 --out a", TINY_FLAGS)
    cli("train", task, "--eval_episodes 2 --out b", TINY_FLAGS)
    assert_same_policy("a", "b")
    assert fairdice.Run("a").summary["evaluation"] == fairdice.Run("b").summary["evaluation"]
    with pytest.raises(InputError, match=r"MO-HalfCheetah-v2.*MO-Walker2d-v2"):  # the two have the same shapes
        fairdice.evaluate("a", env_name="MO-Walker2d-v2")


def test_outputs_never_replace_the_input_or_a_foreign_file(cli, log):
    Path("notes.txt").write_text("mine")
    assert "already exists" in cli(f"convert {log} --out notes.txt", status=2).err
    cli(f"convert {log} --out native.npz")
    assert "is the input" in cli("convert native.npz --first_episodes 1 --out native.npz", status=2).err
    cli("convert native.npz --first_episodes 1 --out native.npz --overwrite")
    assert Path("notes.txt").read_text() == "mine" and fairdice.load_dataset("native.npz").episodes == 1


def test_a_failed_write_keeps_the_old_file():
    Path("file").write_text("old")
    with pytest.raises(OSError, match="No space"), atomic(Path("file")) as partial:
        partial.write_text("half")
        raise OSError(28, "No space left on device")
    assert contents(".") == {"file": b"old"}


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="the limit on mappings is Linux's")
def test_training_frees_compiled_programs_before_they_use_up_the_processs_mappings():
    code = """
import jax, fairdice
from fairdice.base.machine import mapping_share
from fairdice.training import engine
def train():
    fairdice.train("log.npz", learner="random")
    return mapping_share()
before, programs = train(), [jax.jit(lambda x, n=n: (x * n).sum()) for n in range(60)]
assert [program(1) for program in programs] == list(range(60))
kept, engine._MOST_MAPPINGS = train(), 0
assert train() < before + (kept - before) / 4 < kept
"""
    np.savez("log.npz", **bandit())
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
