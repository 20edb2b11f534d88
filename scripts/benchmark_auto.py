"""The Random MOMDP figures of docs/auto-results.md:

python scripts/benchmark_auto.py [INSTANCES] [LEARNER[:ALPHA[:CONFIG]] ...]

Each instance gets a log of 100 episodes, and a run with its own seed. Policies are scored exactly.
"""

import itertools
import logging
import sys
import tempfile

import numpy as np

import fairdice
from fairdice.envs.finite import RandomMomdp
from fairdice.maths.intervals import interval
from fairdice.welfare.indices import nash_welfare


def study(instances: int, learners: list[str]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {name: [] for name in ("exact cloning", *learners)}
    for seed in range(instances):
        world, data = RandomMomdp(seed), fairdice.collect("MO-RandomMOMDP", env_kwargs={"seed": seed}, episodes=100)
        if not data.rewards.any(axis=0).all():
            continue
        counts = data.observations.T @ np.eye(4)[data.actions] + 1e-9
        tables = [counts / counts.sum(axis=1, keepdims=True)]
        for name in learners:
            settings = dict(zip(("learner", "alpha", "config"), name.split(":"), strict=False))
            with tempfile.TemporaryDirectory() as out:
                run = fairdice.train(data, seed=seed, eval_episodes=0, out=out, **settings)
                tables.append(run.policy.probabilities(world.observations))
        for scores, table in zip(found.values(), tables, strict=True):
            scores.append(float(nash_welfare(world.evaluate(table)[1])))
    return found


def estimate(scores: np.ndarray) -> str:
    return "{:.3f} [{:.3f}, {:.3f}]".format(scores.mean(), *interval(scores))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    found = study(int([*sys.argv, "100"][1]), sys.argv[2:] or ["fairdice-auto"])
    for name, scores in found.items():
        print(f"{name}: NSW {estimate(np.array(scores))} over {len(scores)} logs that pay every goal")
    for before, name in itertools.pairwise(found):
        gains = np.subtract(found[name], found[before])
        print(f"{name} less {before}: {estimate(gains)}, and better on {(gains > 0).sum()}")
