"""How long whole commands take: python scripts/benchmark_runs.py [PART ...]

Each is timed on one core beside a rival, first with an empty compilation cache and then with a full one. That
is the median of five turns each, unless the rival takes over a minute. The release comes from this clone's history.
ICU_SEPSIS names a file as for `benchmark_evidence.py`, and PGMORL the folder for `collect --policies`. It needs Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from evidence_worlds import sepsis_stays

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "6da060a"
CORES = sorted(os.sched_getaffinity(0))
# JAX runs compiled programs on other threads, so the main thread's CPU time is what lies outside them.
COMMAND = """
import sys, time
from fairdice.cli.main import main
status = main(sys.argv[1:])
print(time.thread_time() / time.process_time())
sys.exit(status)
"""
RECIPE = """
import sys
import numpy as np, pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold
table = pd.read_csv(sys.argv[1])
x, actions = table.filter(like="state").to_numpy(), table.action.to_numpy()
for train, test in KFold(5).split(x):
    for y in table.filter(like="reward").to_numpy().T:
        outcome = HistGradientBoostingRegressor().fit(np.c_[x, actions][train], y[train])
        for action in np.unique(actions):
            outcome.predict(np.c_[x[test], np.full(len(test), action)])
    HistGradientBoostingClassifier(max_iter=30).fit(x[train], actions[train]).predict_proba(x[test])
print("nan")
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    outside: float
    """The share of its CPU time that is not in compiled code."""


def timed(code: str, words: str, source: Path = ROOT, cores: int = 1) -> Cost:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as runs:
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-c", code, *words.split(), "--out", f"{runs}/run"],
            env=os.environ | {"PYTHONPATH": str(source), "JAX_COMPILATION_CACHE_DIR": str(Path("cache").absolute())},
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[:cores]),
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(printed)
    return Cost(seconds, usage.ru_maxrss / 1e3, float(printed.split()[-1]))


def release() -> Path:
    folder = Path("release").absolute()
    folder.mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "fairdice"], check=True)
    return folder


def beside(words: str, rival: str, *theirs: object) -> None:
    """`theirs` are the arguments of `timed` for the rival."""
    cold, their_cold = timed(COMMAND, words), timed(*theirs)
    turns = [(timed(COMMAND, words), timed(*theirs)) for _ in range(5 if their_cold.seconds < 60 else 1)]
    warm, their_warm = (Cost(*own) for own in np.median(turns, axis=0))
    print(
        f"{warm.seconds:.1f} s, {warm.seconds / their_warm.seconds:.2f} times the {their_warm.seconds:.1f} s of "
        f"{rival}. Cold: {cold.seconds:.1f} s and {their_cold.seconds:.1f} s. "
        f"Outside compiled code: {warm.outside:.0%}"
    )


def beside_release(words: str) -> None:
    beside(words, "the release", COMMAND, words, release())


def decisions(rows: int = 3000, columns: int = 13, actions: int = 4, objectives: int = 2) -> str:
    """One decision, whose best action depends on the state."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    action = rng.integers(actions, size=rows)
    effects = 0.5 * (action == (x[:, 1] > 0) + 2 * (x[:, 2] > 0.5))
    y = 5 + (np.tanh(x[:, 0]) + effects)[:, None] + rng.normal(size=(rows, objectives))
    parts = pd.DataFrame(x).add_prefix("state_"), pd.DataFrame(y).add_prefix("reward_")
    pd.concat(parts, axis=1).assign(action=action).to_csv("log.csv", index=False)
    return "--dataset log.csv --holdout 0.2"


def table() -> None:
    for objectives in (2, 1):
        beside(
            f"train {decisions(objectives=objectives)}", f"the recipe for {objectives} outcome(s)", RECIPE, "log.csv"
        )


def icu() -> None:
    sepsis_stays(np.random.default_rng(0), 3000).drop(columns="cluster").to_csv("log.csv", index=False)
    beside("train --dataset log.csv --holdout 0.2", "the recipe", RECIPE, "log.csv")


def compare() -> None:
    beside_release(f"compare {ROOT}/examples/visits.csv --sensitive_columns region --preference 1,1")


def robot() -> None:
    """The release collects the log, since it cannot read a later one's."""
    source = release()
    words = f"collect --env_name MO-Hopper-v2 --quality expert --episodes 1000 --policies {os.environ['PGMORL']}"
    command = [sys.executable, "-m", "fairdice", *words.split(), "--out", "log.npz"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, check=True, capture_output=True)
    words = "train --dataset log.npz --eval_episodes 0"
    beside(words, "the release", COMMAND, words, source)


def dose() -> None:
    """20,000 rows with one state and one continuous action, in episodes of 50 steps."""
    rng = np.random.default_rng(0)
    state, noise, first, second = rng.normal(size=(4, 20_000))
    action = np.clip(0.3 * state + 0.4 * noise, -1, 1)
    rewards = {
        "reward_0": 3 - (action - np.tanh(state) / 2) ** 2 + 0.3 * first,
        "reward_1": 3 - (action + 0.2) ** 2 + 0.3 * second,
    }
    steps = pd.DataFrame({"episode": np.arange(len(state)) // 50, "state": state, "action": action, **rewards})
    steps.to_csv("log.csv", index=False)
    beside_release("train --dataset log.csv")


def sweep() -> None:
    log = decisions()
    for count in (1, 2):  # JAX's cache tells the numbers of devices apart
        timed(COMMAND, f"sweep {log} --alpha 0 1", cores=count)
    one, two = (timed(COMMAND, f"sweep {log} --alpha 0 0.5 1 2 --seed 0 1 2 3 4", cores=count) for count in (1, 2))
    print(f"20 points: {one.seconds:.0f} s on one core, {one.seconds / two.seconds:.2f} times as fast on two")


def scaling() -> None:
    def warm(**size: int) -> Cost:
        words = f"train {decisions(**size)}"
        return [timed(COMMAND, words) for _ in range(2)][-1]

    usual = warm()
    for name, count in {"rows": 30_000, "columns": 130, "actions": 40}.items():
        cost = warm(**{name: count})
        print(
            f"Ten times the {name}: {cost.seconds / usual.seconds:.1f} times the time, and "
            f"{cost.megabytes / usual.megabytes:.1f} times the memory"
        )


PARTS = {part.__name__: part for part in (table, icu, compare, robot, dose, sweep, scaling)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= PARTS.keys():
        sys.exit(f"The parts are: {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            PARTS[name]()
            sys.stdout.flush()
