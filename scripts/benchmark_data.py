"""The data figures of docs/performance.md: python scripts/benchmark_data.py [tables] [pickle] [full]

`full` writes a 13 GB file of MO-Ant-v2's shape into TMPDIR, and trains on it. Peak memory is read as Linux reports it.
"""

import collections
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


def measure(code: str) -> tuple[float, float]:
    """The seconds that `code` takes after the imports, and its process's peak memory in bytes."""
    program = (
        "import re, time, fairdice.api, fairdice.readers.tables.steps; from fairdice.cli.main import main\n"
        f"began = time.perf_counter()\n{code}\n"
        "print(time.perf_counter() - began, re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    taken, kilobytes = done.stdout.split()[-2:]
    return float(taken), 1024 * float(kilobytes)


def write_pickle(path: Path, episodes: int) -> None:
    rng = np.random.default_rng(0)

    def episode() -> dict[str, np.ndarray]:
        states = rng.random((501, 27))
        return collections.defaultdict(
            list,
            observations=states[:-1].copy(),
            next_observations=states[1:].copy(),
            actions=rng.random((500, 8)),
            raw_rewards=rng.random((500, 2)),
            preference=np.tile(rng.dirichlet([1, 1]), (500, 1)),
            terminals=np.arange(500) == 499,
        )

    with path.open("wb") as file:
        pickler = pickle.Pickler(file, 4)
        pickler.fast = episodes > 10_000  # the memo would hold a second copy of every array, which does not fit
        pickler.dump([episode() for _ in range(episodes)])


def convert(episodes: int) -> Path:
    path = Path("MO-Ant-v2_50000_expert_uniform.pkl")
    writer = multiprocessing.Process(target=write_pickle, args=(path, episodes))  # its memory goes when it ends
    writer.start()
    writer.join()
    taken, peak = measure(f"assert main(['convert', '{path}', '--out', 'native.npz']) == 0")
    size = path.stat().st_size
    print(
        f"{size / 1e9:.1f} GB pickle: converted in {taken:.1f} s, peak {peak / 1e9:.2f} GB = {peak / size:.2f} of "
        "its size"
    )
    opening, _ = measure("fairdice.load_dataset('native.npz')")
    print(f"  its native file opens in {opening:.3f} s")
    Path("native.npz").unlink()
    return path


def pickles() -> None:
    for episodes in (757, 7570):
        convert(episodes)


def full() -> None:
    path = convert(50_000)
    taken, peak = measure(f"assert main(['train', '--dataset', '{path}', '--eval_episodes', '0']) == 0")
    print(f"  training from the pickle, with the defaults: {taken:.0f} s, peak {peak / 1e9:.1f} GB")


def tables() -> None:
    rng = np.random.default_rng(0)
    for rows in (100_000, 1_000_000):
        columns = {
            "id": np.arange(rows) // 20,
            "step": np.arange(rows) % 20,
            "action": rng.choice(["wait", "treat"], rows),
        }
        numbers = {
            name: rng.normal(size=rows) for name in ("state1", "state2", "state3", "state4", "reward1", "reward2")
        }
        frame = pd.DataFrame(columns | numbers).sample(frac=1, random_state=0)
        for name, options in (("plain", {}), ("decimal commas", {"sep": ";", "decimal": ","})):
            frame.to_csv("log.csv", index=False, **options)
            taken, peak = measure("fairdice.load_dataset('log.csv')")
            print(
                f"{rows:,} shuffled rows, {name} ({Path('log.csv').stat().st_size / 1e6:.0f} MB): {taken:.2f} s, "
                f"peak {peak / 1e6:,.0f} MB"
            )


PARTS = {"tables": tables, "pickle": pickles, "full": full}

if __name__ == "__main__":
    for part in sys.argv[1:] or ("tables", "pickle"):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            PARTS[part]()
