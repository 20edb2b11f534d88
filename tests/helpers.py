import collections
import csv
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
# The divergence is a flag of the published objective, and so picks that learner.
TINY = {
    "divergence": "soft_chi",
    "hidden_dim": 16,
    "num_layers": 1,
    "batch_size": 64,
    "total_train_steps": 400,
    "log_interval": 100,
}
TINY_FLAGS = " ".join(f"--{name} {value}" for name, value in TINY.items())


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the reference data {name}, which is not part of this repository")
    return path


def command(*words, env=None, **options):
    arguments = [sys.executable, "-m", "fairdice", *" ".join(map(str, words)).split()]
    return subprocess.run(arguments, capture_output=True, text=True, env={**os.environ, **(env or {})}, **options)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def bandit(rewards=((3.0, 0.0), (0.0, 1.0)), counts=(300, 100)):
    """One state, and one-step episodes that really end. Action a pays rewards[a], and is logged counts[a] times."""
    actions = np.repeat(np.arange(len(counts)), counts)
    return {
        "observations": np.ones((len(actions), 1), np.float32),
        "actions": actions,
        "rewards": np.array(rewards, np.float32)[actions],
        "terminals": np.ones(len(actions), bool),
        "timeouts": np.zeros(len(actions), bool),
    }


def walk(lengths=(5, 3, 1, 4), terminated=(True, False, True, False), seed=0, width=3, action_width=2):
    """Flat arrays of random episodes with continuous actions, next observations and preferences."""
    rng, rows = np.random.default_rng(seed), sum(lengths)
    paths = [rng.normal(size=(length + 1, width)) for length in lengths]
    terminals, timeouts = np.zeros((2, rows), bool)
    terminals[np.cumsum(lengths) - 1], timeouts[np.cumsum(lengths) - 1] = terminated, ~np.array(terminated)
    return {
        "observations": np.concatenate([path[:-1] for path in paths]),
        "next_observations": np.concatenate([path[1:] for path in paths]),
        "actions": rng.uniform(-1, 1, (rows, action_width)),
        "rewards": rng.uniform(0.1, 1, (rows, 2)),
        "terminals": terminals,
        "timeouts": timeouts,
        "preferences": np.repeat(rng.dirichlet([1, 1], len(lengths)), lengths, axis=0),
    }


def flat(dataset):
    """The arrays that `walk` makes, from a dataset in which every row has a successor."""
    arrays = {name: getattr(dataset, name) for name in ("observations", "rewards", "terminals", "timeouts")}
    arrays["actions"] = dataset.task.actions.decode(dataset.actions)
    arrays["next_observations"] = dataset.next_observations(np.arange(len(dataset)))
    if dataset.preferences is not None:
        arrays["preferences"] = np.repeat(dataset.preferences, dataset.lengths, axis=0)
    return arrays


def assert_same(found, expected, skip=()):
    assert found.keys() - {*skip} == expected.keys() - {*skip}
    for name in expected.keys() - {*skip}:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


def write_d4morl(path, arrays, protocol=4):
    """Flat arrays in D4MORL's layout: float64, and a flag on the last row of every episode."""
    ends, episodes = np.flatnonzero(arrays["terminals"] | arrays["timeouts"]) + 1, []
    names = {"raw_rewards": "rewards", "preference": "preferences"}
    for start, stop in zip([0, *ends], ends, strict=False):
        episode = collections.defaultdict(list, terminals=np.arange(start, stop) == stop - 1)
        for key in ("observations", "next_observations", "actions", "raw_rewards", "preference"):
            episode[key] = arrays[names.get(key, key)][start:stop].astype(np.float64)
        episodes.append(episode)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(pickle.dumps(episodes, protocol))
    return episodes
