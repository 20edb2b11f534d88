"""The figures of docs/counterfactual.md: python scripts/benchmark_counterfactual.py [PART ...]

The parts are quality, offline, discrete and speed. FIRST_SEED chooses another five logs.
"""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fairdice

SEEDS = range(int(os.environ.get("FIRST_SEED", 0)), int(os.environ.get("FIRST_SEED", 0)) + 5)
WORLDS: dict[str, tuple[str, dict[str, Any], int]] = {
    "univariate": ("CounterfactualUnivariate", {}, 500),
    "scaled noise": ("CounterfactualUnivariate", {"noise": "scaled"}, 500),
    "clinic": ("CounterfactualClinic", {}, 2000),
    "clinic, equal regions": ("CounterfactualClinic", {"shares": [1 / 3] * 3}, 2000),
}


def collect(name: str, keywords: dict[str, Any], people: int, seed: int) -> fairdice.Dataset:
    return fairdice.collect(name, env_kwargs=keywords, episodes=people, seed=seed)


def show(title: str, scores: list[dict[str, Any]], *names: str) -> None:
    columns = {name: np.array([entry[name] for entry in scores], float) for name in names}
    figures = (f"{name} {c.mean():.3f} ({c.min():.3f} to {c.max():.3f})" for name, c in columns.items())
    print(f"{title}: {', '.join(figures)}", flush=True)


def true_figures(title: str, world: tuple[str, dict[str, Any], int], learner: str, **settings: Any) -> None:
    runs = [fairdice.train(collect(*world, seed), learner=learner, **settings) for seed in SEEDS]
    show(title, [run.summary["evaluation"] for run in runs], "value", "cf_metric")


def quality() -> None:
    """In the simulator, over five logs."""
    for title, (name, keywords, people) in WORLDS.items():
        true_figures(f"{title}, cf-fqi", (name, keywords, people), "cf-fqi")
        true_figures(f"{title}, true noise", (name, keywords | {"true_noise": True}, people), "fqi-unaware")
    true_figures("scaled noise, cf-fqi made additive", WORLDS["scaled noise"], "cf-fqi", counterfactual="additive")


def offline() -> None:
    """Estimates from held-out individuals beside the simulator's figures."""
    for title, world in list(WORLDS.items())[:3]:
        for learner in ("cf-fqi", "fqi-unaware", "fqi-full", "random"):
            summaries = [fairdice.train(collect(*world, seed), learner=learner, holdout=0.2).summary for seed in SEEDS]
            show(f"{title}, {learner}, true", [s["evaluation"] for s in summaries], "value", "cf_metric")
            show("  from the log", [s["offline"] for s in summaries], "value_within_log", "cf_metric")
            ends = np.array([s["offline"]["intervals"]["value_within_log"] for s in summaries], float).T
            truth = np.array([s["evaluation"]["value"] for s in summaries])
            print(f"  the value's interval holds the truth in {((ends[0] <= truth) & (truth <= ends[1])).sum()} of 5")


def discrete() -> None:
    """What a discrete state column costs."""
    world = ("CounterfactualClinic", {"discrete_marker": True}, 2000)
    summaries = [fairdice.train(collect(*world, seed), learner="cf-fqi", holdout=0.2).summary for seed in SEEDS]
    show("clinic with a yes-or-no marker, cf-fqi", [s["evaluation"] for s in summaries], "value", "cf_metric")
    show("  from the log", [s["offline"] for s in summaries], "value_within_log", "cf_metric")
    true_figures("  fqi-unaware", world, "fqi-unaware")


def speed() -> None:
    """In fresh processes on one core: from the file to the saved policy, after the imports."""
    program = (
        "import os, time; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "launched = time.perf_counter(); import fairdice.training.single, fairdice.learners.fqi\n"
        "from fairdice.cli.main import main\n"
        "began = time.perf_counter()\n"
        "assert main('train --dataset log.npz --learner cf-fqi --eval_episodes 0'.split()) == 0\n"
        "print(f'{time.perf_counter() - began:.1f} s, after {began - launched:.1f} s of imports')"
    )
    for people in (500, 5000):
        collect("CounterfactualUnivariate", {}, people, 0).save("log.npz")
        for cache in ("cold", "warm", "warm"):
            env = os.environ | {"XDG_CACHE_HOME": str(Path.cwd()), "OPENBLAS_NUM_THREADS": "1"}
            done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, check=True)
            print(f"{people} people, {cache} cache: {done.stdout.splitlines()[-1]}", flush=True)


PARTS = {part.__name__: part for part in (quality, offline, discrete, speed)}

if __name__ == "__main__":
    logging.getLogger("fairdice").setLevel(logging.ERROR)
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            PARTS[part]()
