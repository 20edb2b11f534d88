"""Damaged files, a second process, and what the machine really has."""

import functools
import os
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import TINY_FLAGS, bandit, walk

import fairdice
from fairdice import InputError
from fairdice.base import machine
from fairdice.base.locks import claimed
from fairdice.training.process import configure_process

TRAIN = f"train --dataset log.npz {TINY_FLAGS} --out a"
POLICY = Path("a/policy.safetensors")


@pytest.fixture(autouse=True)
def log(in_own_folder):
    np.savez("log.npz", **walk([20] * 10, [True, False] * 5))


def test_a_policy_with_any_bit_changed_is_refused(cli):
    cli(TRAIN)
    whole = POLICY.read_bytes()
    for position in (whole.index(b"sha256"), *np.linspace(0, len(whole) - 1, 150, dtype=int)):
        changed = bytearray(whole)
        changed[position] ^= 1
        POLICY.write_bytes(changed)
        with pytest.raises(InputError, match="damaged"):
            fairdice.load_policy("a")


@pytest.mark.parametrize(
    "damaged",
    [["policy.safetensors"], ["summary.json"], ["policy.safetensors", "checkpoint.safetensors"]],
    ids=" and ".join,
)
def test_the_same_command_rebuilds_damaged_files_and_clears_partial_ones(cli, damaged):
    cli(TRAIN)
    states = walk()["observations"]
    expected = fairdice.load_policy("a").act(states)
    names = sorted(os.listdir("a"))  # noqa: PTH208
    for name in damaged:
        Path("a", name).write_bytes(Path("a", name).read_bytes()[:900])
    Path("a/.checkpoint.safetensors.0123abcd.partial").write_text("half")
    Path("a/.mine.partial").write_text("not ours")
    printed = cli(TRAIN).err
    assert "made again" in printed and "finished already" not in printed
    np.testing.assert_array_equal(fairdice.load_policy("a").act(states), expected)
    assert fairdice.Run("a").summary["steps"] == 400
    assert sorted(os.listdir("a")) == [".mine.partial", *names]  # noqa: PTH208


def test_a_second_process_is_refused_until_the_first_is_dead(cli):
    code = "import pathlib, fairdice.base.locks as l\nwith l.claimed(pathlib.Path('a')): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        for words in (TRAIN, TRAIN.replace("train", "sweep", 1)):
            assert "Another process is training in" in cli(words, status=2).err
        first.kill()
    with claimed(Path("a")):
        pass
    assert not os.listdir("a")  # noqa: PTH208


def test_a_broken_entry_of_the_compilation_cache_is_written_anew():
    cache = Path(os.environ["JAX_COMPILATION_CACHE_DIR"])

    def double(x):
        return 2 * x

    double.__name__ = f"double{os.getpid()}"
    jax.jit(double)(1.0)
    (entry,) = cache.glob(f"jit_{double.__name__}-*-cache")
    entry.write_bytes(entry.read_bytes()[:40])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        configure_process()
        jax.jit(functools.wraps(double)(lambda x: 2 * x))(1.0)
    assert entry.stat().st_size > 40
    entry.unlink()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step",
            {"slurm/job/memory.max": 10**9, "slurm/job/step/memory.max": "max", "slurm/cpu.max": "150000 100000"},
        ),
        (
            "4:memory:/job/step\n3:cpu,cpuacct:/elsewhere\n0::/",
            {
                "memory/job/memory.limit_in_bytes": 10**9,
                "memory/job/step/memory.limit_in_bytes": 2**63,
                "cpu,cpuacct/cpu.cfs_quota_us": 150_000,
                "cpu,cpuacct/cpu.cfs_period_us": 100_000,
                "cpu,cpuacct/elsewhere/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/elsewhere/cpu.cfs_period_us": 100_000,
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_the_tightest_control_group_binds(monkeypatch, membership, files):
    for name, content in {"membership": membership, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(machine, "_CGROUPS", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.memory_bytes(), machine.core_count()) == (10**9, 2)


@pytest.mark.parametrize("flags", ["", "--learner bc --holdout 0.2"])
def test_too_many_actions_to_model_are_refused_before_training(cli, flags):
    np.savez("log.npz", **bandit([(1, 1)] * 501, [2] * 501))
    assert "limit is 500" in cli("train --dataset log.npz --action_type discrete --out a", flags, status=2).err
    assert not Path("a").exists()


def test_the_piecewise_utility_is_advised_only_to_those_who_lack_it(cli):
    np.savez("log.npz", **bandit([(3, -1), (0, 1)]))
    words = "train --dataset log.npz --learner fairdice-tabular"
    assert "piecewise" in cli(words).err
    for flags in ("--u_nonlinearity piecewise", "--welfare piecewise --eval_alpha 2"):
        assert "piecewise" not in cli(words, flags).err
