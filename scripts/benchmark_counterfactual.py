"""The preprocessing in worlds of numbers: python scripts/benchmark_counterfactual.py FILE [WORLD ...]

Each log adds a line to FILE, and logs that are there already are skipped. LOGS and FIRST_SEED choose them. Without a
FILE, it times training.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fairdice
from fairdice.training.process import configure_process

WORLDS: dict[str, tuple[str, dict[str, object], int]] = {
    **{
        noise: ("CounterfactualUnivariate", {"noise": noise}, 500)
        for noise in ("additive", "scaled", "varying", "skewed")
    },
    "clinic": ("CounterfactualClinic", {}, 2000),
}


def one_log(world: str, seed: int) -> dict[str, list[float]]:
    """The true value and CF metric of each method."""
    name, keywords, people = WORLDS[world]

    def scores(learner: str, known: bool = False, **settings: object) -> list[float]:
        data = fairdice.collect(name, env_kwargs=keywords | {"true_noise": known}, episodes=people, seed=seed)
        with tempfile.TemporaryDirectory() as folder:
            found = fairdice.train(data, learner=learner, out=f"{folder}/run", **settings).summary["evaluation"]
        return [found["value"], found["cf_metric"]]

    return {
        "cf-fqi": scores("cf-fqi"),
        "--cf_by_column False": scores("cf-fqi", cf_by_column=False),
        "true noise": scores("fqi-unaware", known=True),
    }


def quality(path: Path, worlds: list[str]) -> None:
    path.touch()
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    first = int(os.environ.get("FIRST_SEED", 0))
    for seed in range(first, first + int(os.environ.get("LOGS", 20))):
        for world in worlds:
            if not any((line["world"], line["seed"]) == (world, seed) for line in lines):
                lines.append({"world": world, "seed": seed, **one_log(world, seed)})
                with path.open("a") as file:
                    print(json.dumps(lines[-1]), file=file)
    for title, own in pd.DataFrame(lines).groupby("world"):
        print(f"{title}, {len(own)} logs")
        for method in own.columns[2:]:
            value, metric = np.array(own[method].tolist()).T
            print(f"  {method:22} value {value.mean():.3f}, CF {metric.mean():.4f} (at most {metric.max():.3f})")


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
        fairdice.collect("CounterfactualUnivariate", episodes=people).save("log.npz")
        for cache in ("cold", "warm", "warm"):
            env = os.environ | {"XDG_CACHE_HOME": str(Path.cwd()), "OPENBLAS_NUM_THREADS": "1"}
            done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, check=True)
            print(f"{people} people, {cache} cache: {done.stdout.splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    configure_process()
    logging.getLogger("fairdice").setLevel(logging.ERROR)
    if sys.argv[1:]:
        quality(Path(sys.argv[1]), sys.argv[2:] or list(WORLDS))
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            speed()
