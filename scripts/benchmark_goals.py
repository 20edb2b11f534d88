"""The default learner under each welfare and constraint: python scripts/benchmark_goals.py DIR [LOGS] [PART ...]

The parts are `finite` and `outreach`. Results are kept in DIR, so the same command resumes. FIRST_SEED chooses other
logs, and FLAGS (a JSON object) another learner.
"""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cvxpy as cp
import numpy as np
import outreach
from goal_worlds import STATES, World

import fairdice
from fairdice.base.files import write_json

FIRST = int(os.environ.get("FIRST_SEED", 0))
FLAGS = json.loads(os.environ.get("FLAGS", "{}"))


def trained(log: fairdice.Dataset, flags: dict[str, object]) -> fairdice.Policy:
    with tempfile.TemporaryDirectory() as runs:
        return fairdice.train(log, save_path=runs, **flags, **FLAGS).policy


def finite(seed: int) -> Iterator[tuple[str, dict[str, float]]]:
    """Every second world has a time limit in place of real ends."""
    world = World(seed, horizon=10 if seed % 2 else None)
    log = world.log(30_000)
    for name, goal in world.goals().items():
        visits = world.visits(trained(log, goal.flags).probabilities(np.eye(STATES)))
        ours, best, logged = (
            goal.welfare(cp.Constant(world.returns(own, "fair_across" in goal.flags))).value
            for own in (visits, world.best(goal), world.visits(world.habit))
        )
        missed = 1 - world.returns(visits)[-1] / goal.floor if goal.floor else np.nan
        missed = visits[:, 0].sum() / visits.sum() / goal.budget - 1 if goal.budget else missed
        yield name, {"share": (ours - logged) / (best - logged), "missed": missed}


def visits_for_a_fifth(seed: int) -> Iterator[tuple[str, dict[str, float]]]:
    """The lift of the worse-off group over the log. The rival gives the visits to that group by lot."""
    people = outreach.people(100_000, np.random.default_rng([seed, 1]))
    well = outreach.chance_of_staying_well(people)
    remote = np.asarray(people.region == "remote")

    def worse_off(visited: np.ndarray) -> float:
        outcome = well[:, 0] + visited * (well[:, 1] - well[:, 0])
        return min(outcome[remote].mean(), outcome[~remote].mean())

    effect = remote * (well[:, 1] - well[:, 0])
    logged = worse_off(outreach.chance_of_a_visit(people))
    possible = worse_off(effect > np.quantile(effect, 0.8)) - logged
    yield "outreach, by lot", {"share": (worse_off(0.2 * remote / remote.mean()) - logged) / possible, "missed": 0}
    for count in (4000, 20_000):
        states = "region,need,age,lives_alone"
        frame = outreach.outreach_log(count, seed)
        log = fairdice.load_dataset(
            frame, state_columns=states, reward_columns="stayed_well", sensitive_columns="region"
        )
        policy = trained(log, {"fair_across": "region", "welfare": "maxmin", "budget": "visit=0.2"})
        visited = policy.probabilities(people)[:, policy.actions.index("visit")]
        found = {"share": (worse_off(visited) - logged) / possible, "missed": visited.mean() / 0.2 - 1}
        yield f"outreach, {count:,} people", found


PARTS = {"finite": finite, "outreach": visits_for_a_fifth}


def main(folder: Path, logs: int, parts: list[str]) -> None:
    print("| Goal | Share of the gap: mean | Least | Constraint missed by: mean | Most |")
    for part in parts:
        paths = {seed: folder / f"{part}-{seed}.json" for seed in range(FIRST, FIRST + logs)}
        for seed, path in paths.items():
            if not path.exists():
                write_json(path, dict(PARTS[part](seed)))
        results = [json.loads(path.read_text()) for path in paths.values()]
        for name in results[0]:
            share, missed = (np.array([own[name][key] for own in results], float) for key in ("share", "missed"))
            cells = [
                f"{figure:.1%}".replace("nan%", "")
                for figure in (share.mean(), share.min(), missed.mean(), missed.max())
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    logging.getLogger("fairdice").setLevel(logging.ERROR)
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 6, sys.argv[3:] or list(PARTS))
