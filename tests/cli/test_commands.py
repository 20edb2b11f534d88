"""What a newcomer meets: other people's command lines, missing extras, Ctrl-C and a full disk."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_FLAGS, bandit, flat, write_d4morl

import fairdice
from fairdice.base.errors import require
from fairdice.config.replication import script_warnings
from fairdice.config.run import resolve

SHORTER = "--hidden_dim 8 --total_train_steps 20 --eval_episodes 2"


def python(code, *words):
    """In a process of its own that hears Ctrl-C, even if this one was started in the background."""
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{code}"
    return subprocess.run([sys.executable, "-B", "-c", code, *words], capture_output=True, text=True)


def test_fairdices_own_command_line_runs_on_its_own_folder_of_data(cli):
    pytest.importorskip("mujoco", reason="needs the mujoco extra")
    data = fairdice.collect("MO-Hopper-v2", quality="random", episodes=3)
    arrays = flat(data) | {"preferences": np.full((len(data), 2), 0.5)}
    write_d4morl("data/MO-Hopper-v2/MO-Hopper-v2_50000_expert_uniform.pkl", arrays)
    cli(
        "train --learner FairDICE --divergence SOFT_CHI --env_name MO-Hopper-v2 --quality expert --beta 0.1",
        "--preference_dist uniform --eval_episodes 10 --batch_size 256 --hidden_dim 768 --num_layers 3",
        "--total_train_steps 100_000 --log_interval 1000 --normalize_reward True --save_path ./results",
        SHORTER,
    )
    run = fairdice.Run(next(Path("results").iterdir()))
    assert (run.summary["learner"], run.summary["beta"], run.summary["data"]["episodes"]) == ("fairdice", 0.1, 3)


def test_flags_without_a_job_here_are_explained_and_never_change_a_run(cli):
    words = "train --env_name MO-GroupPolicy-v1 --quality amateur --preference_dist uniform --episodes 2 --beta 1"
    printed = cli(words, SHORTER, "--discrete 1 --lr 3e-4 --max_seq_len 500 --mode train --out a")
    assert "--lr has no effect. Set --policy_lr" in printed.err and "lr" not in fairdice.Run("a").config
    assert "fairdice evaluate" in cli("train --mode eval --load_path a", status=2).err


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(fairdice.InputError, match=r"pip install 'fairdice\[slurm\]'"):
        require("submitit", "--executor slurm", "slurm")


def test_help_shows_the_default_learners_own_defaults(cli):
    assert "hidden layers [2; with --beta auto, 3]" in " ".join(cli("train --help all").out.split())


def test_a_ctrl_c_that_lands_in_a_finaliser_is_not_lost():
    code = """
import time
from fairdice.training.process import keep_interrupts
keep_interrupts()
class Dying:
    def __del__(self): raise KeyboardInterrupt
try:
    Dying()
    for _ in range(1000): time.sleep(0.01)
except KeyboardInterrupt:
    print("heard")
"""
    done = python(code)
    assert (done.stdout, done.stderr) == ("heard\n", "")


def test_an_interrupted_sweep_does_not_finish_its_evaluations():
    code = """
import os, sys
from fairdice.cli.main import main
from fairdice.training.observer import Observer
shares = []
def report(share):
    shares.append(share)
    if len(shares) == 5:
        os.kill(os.getpid(), signal.SIGINT)
Observer.stage = lambda self, name: report if name == "Evaluating" else lambda share: None
print(main(sys.argv[1:]), max(shares))
"""
    words = 'sweep --learner random --seed 0 1 --group_size 2 --env_name Lending --env_kwargs {"horizon":9999}'
    assert python(code, *words.split(), "--episodes=1").stdout == "130 0.0\n"


def test_a_full_disk_gives_a_message_and_leaves_whole_files(cli):
    def limited(words, size):
        code = f"""
import os, resource, sys
from fairdice.cli.main import main
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "0"
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
sys.exit(main(sys.argv[1:]))
"""
        done = python(code, *words.split())
        assert done.returncode == 2 and "Existing files are intact" in done.stderr and "Traceback" not in done.stderr
        assert not list(Path().rglob("*.partial"))

    np.savez("log.npz", **bandit())
    words = f"train --dataset log.npz {TINY_FLAGS} --out run"
    limited(words, 2000)
    cli(words)
    cli("report run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    limited("report run", 1000)
    assert {path: path.read_bytes() for path in Path("run").rglob("*.*")} == before


def test_help_fits_two_screens_and_help_all_has_every_flag(cli):
    short, whole = cli("train --help").out, cli("train --help all").out
    assert len(short.splitlines()) < 100 and "--help all" in short
    assert "--expectile" not in short and "--expectile" in whole and "--cross_fit" in short


def test_the_replications_lines_find_its_file_and_are_told_of_other_defaults(cli):
    words = "train --env_name MO-GroupPolicy-v1 --quality amateur --preference_dist uniform --loss_kind fixed-fairdice"
    data = fairdice.collect("MO-GroupFair", quality="amateur", episodes=3, env_kwargs={"horizon": 5})
    write_d4morl(
        "data/MO-GroupPolicy-v1/MO-GroupPolicy-v1_50000_amateur_uniform.pkl",
        flat(data) | {"preferences": np.full((len(data), 100), 0.01)},
    )
    printed = cli(words, SHORTER, "--eval_episodes 0 --out a").err
    assert fairdice.Run("a").summary["data"]["mean_return"] == pytest.approx(data.returns().mean(axis=0))
    advice = printed.partition("For the same experiment, add ")[2].splitlines()[0]
    assert "--mu_lr 0.0003" in advice and "normalize_reward" not in advice

    def warnings(flags, declares_scale):
        return script_warnings(resolve({"preference_dist": "wide", "divergence": "SOFT_CHI", **flags}), declares_scale)

    assert "--normalize_reward False" in warnings({}, True)[0]
    assert "200 episodes are collected" in warnings({}, False)[1]
    assert not warnings({"config": "published", "dataset": "log.pkl"}, True)
