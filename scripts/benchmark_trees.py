"""The tree learner's search time, and its share of the gap: python scripts/benchmark_trees.py [LOGS]"""

import logging
import sys
import tempfile
import time

import numpy as np
from scipy import special

import fairdice
from fairdice.config.learners import TreeConfig
from fairdice.models.decision_trees import Binned, best_tree


def search_seconds(rows: int = 100_000, columns: int = 20, actions: int = 4) -> float:
    """Of one core, for depth 2, given the scores."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)).astype(np.float32)
    scores = rng.normal(size=(rows, actions))
    began = time.process_time()
    binned = Binned(x, np.zeros(columns), TreeConfig.max_thresholds, actions)
    best_tree(binned.bins, scores, 2, TreeConfig.min_leaf_rows)
    return time.process_time() - began


def share_of_the_gap(seed: int, rows: int = 3000) -> float:
    """The best of three actions follows a random tree of depth 2, and adds 1 to noise of spread 1."""
    rng = np.random.default_rng([seed, 20])
    asked = rng.choice(8, 3, replace=False)
    thresholds = rng.uniform(-0.7, 0.7, 3)
    leaves = np.append(rng.permutation(3)[:2], rng.permutation(3)[:2])
    habit = rng.normal(size=(8, 3)) / 4
    x = rng.normal(size=(rows + 50_000, 8))
    above = x[:, asked] > thresholds
    means = 5 + x[:, :1] + np.eye(3)[leaves[np.where(above[:, 0], 2 + above[:, 1], above[:, 2])]]
    chances = special.softmax(np.tanh(x) @ habit + np.outer(np.tanh(x[:, 0]), [1, 0, -1]), axis=1)
    actions = (chances[:rows].cumsum(axis=1) > rng.random((rows, 1))).argmax(axis=1)
    rewards = means[np.arange(rows), actions] + rng.normal(size=rows)
    log = fairdice.Dataset.from_arrays(observations=x[:rows], actions=actions, rewards=rewards, terminals=np.ones(rows))
    with tempfile.TemporaryDirectory() as runs:
        policy = fairdice.train(log, learner="tree", max_depth=2, save_path=runs).policy
    logged = np.sum((chances * means)[rows:])
    return (np.sum(policy.probabilities(x[rows:]) * means[rows:]) - logged) / (means[rows:].max(axis=1).sum() - logged)


if __name__ == "__main__":
    logging.getLogger("fairdice").setLevel(logging.ERROR)
    print(f"Depth 2 on 100,000 rows, 20 columns and 4 actions: {search_seconds():.1f} s")
    shares = [share_of_the_gap(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 20)]
    print(f"Share of the gap on 3,000 confounded rows: mean {np.mean(shares):.1%}, least {min(shares):.1%}")
