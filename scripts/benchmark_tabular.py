"""The Random MOMDP figures of docs/results.md: python scripts/benchmark_tabular.py [INSTANCES] [SEEDS]

Each instance gets a log of 100 episodes for each seed. Policies are solved and scored exactly.
"""

import sys
import time

import jax
import numpy as np

import fairdice
from fairdice.actors.policy import Policy
from fairdice.actors.wrappers import for_raw_inputs
from fairdice.config.learners import TabularConfig
from fairdice.data.store import build_store
from fairdice.envs.catalogue import make_world
from fairdice.learners.tabular import Tabular
from fairdice.welfare.indices import jain_index, nash_welfare

SETTINGS = [(0, 0.01, False), (0.5, 0.01, False), *((1, beta, False) for beta in (0.01, 1, 10, 1000)), (1, 1000, True)]


def study(instances: int, seed: int) -> tuple[dict[object, np.ndarray], int]:
    """For each setting and for cloning, each instance's figures; and how many logs never pay some goal."""
    found: dict[object, list[list[float]]] = {setting: [] for setting in ("cloning", *SETTINGS)}
    for instance in range(instances):
        world = make_world("MO-RandomMOMDP", {"seed": instance})
        data = fairdice.collect("MO-RandomMOMDP", env_kwargs={"seed": instance}, episodes=100, seed=seed)
        if not data.rewards.any(axis=0).all():
            continue
        counts = data.observations.T @ np.eye(4)[data.actions]
        seen, store = counts.any(axis=1), build_store(data)
        cloning = (counts + ~seen[:, None]) / (counts + ~seen[:, None]).sum(axis=1, keepdims=True)
        for setting in found:
            began, table = time.perf_counter(), cloning
            if isinstance(setting, tuple):
                config = TabularConfig(alpha=setting[0], beta=setting[1], terminal_correction=setting[2], gamma=0.95)
                actor = for_raw_inputs(Tabular().finish(jax.random.key(0), store, config).actor, store)
                table = Policy(actor, data.task, {}).probabilities(world.observations)
            seconds, returns = time.perf_counter() - began, world.evaluate(table)[1]
            apart = np.average(np.abs(table - cloning).sum(axis=1) / 2, weights=counts.sum(axis=1))
            found[setting].append([jain_index(returns), returns.sum(), nash_welfare(returns), apart, seconds])
    return {setting: np.array(rows) for setting, rows in found.items()}, instances - len(found["cloning"])


if __name__ == "__main__":
    count, seeds = (int(word) for word in [*sys.argv[1:], *["100", "3"][len(sys.argv) - 1 :]])
    studies, unpaid = zip(*(study(count, seed) for seed in range(seeds)), strict=True)
    print(f"{sum(unpaid)} of {count * seeds} logs never pay some goal. The log utility refuses those: left out.")
    print("alpha, beta, terminal correction: Jain, summed return, NSW, distance from cloning (each +- 95%); seconds")
    for name in studies[0]:
        figures = np.concatenate([own[name] for own in studies]).T
        cells = (f"{f.mean():.3f} +- {1.96 * f.std() / np.sqrt(len(f)):.3f}" for f in figures[:4])
        print(f"{name}: {', '.join(cells)}; {np.median(figures[4]):.3f}")
