"""The speed figures of docs/performance.md: python scripts/benchmark_speed.py [PART ...]

Each part runs in a process of its own, on one core unless it measures more. JAX's default device is used, so the same
command measures a GPU. Parts that compare with one core need Linux.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PUBLISHED = {"hidden_dim": 768, "num_layers": 3, "batch_size": 256}
CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def unit_seconds(repeats: int = 100) -> float:
    """One float32 product of a 256 x 768 by a 768 x 768 matrix in NumPy."""
    import numpy as np

    left, right = (np.random.default_rng(0).normal(size=(rows, 768)).astype(np.float32) for rows in (256, 768))
    return seconds(lambda: [(left @ right).shape for _ in range(repeats)]) / repeats


def make_log(rows: int = 100_000) -> dict[str, Any]:
    """Random steps of HalfCheetah's shape: 17 inputs, 6 actions, 2 objectives, 500 steps an episode."""
    import numpy as np

    rng = np.random.default_rng(0)
    sizes = {"observations": 17, "actions": 6, "rewards": 2}
    return {name: rng.random((rows, size), np.float32) for name, size in sizes.items()} | {
        "timeouts": np.arange(rows) % 500 == 499
    }


def updater(learner: str, runs: int, **settings: Any) -> Callable[[int], object]:
    """A function that makes so many updates of `runs` batched runs, through the loop that training uses."""
    import jax
    import numpy as np

    import fairdice
    from fairdice.config.registry import learner_class
    from fairdice.config.run import resolve
    from fairdice.data.store import build_store
    from fairdice.training import engine

    cls = learner_class(learner)
    defaults = {"beta": 0.1, "policy_network": "likelihood", "num_layers": 2, "policy_lr": 1e-3}
    config = resolve({"learner": learner, **defaults, **settings}).learner
    mesh = engine.make_mesh(jax.devices()[:1])
    store = engine.replicate(build_store(fairdice.Dataset.from_arrays(**make_log())), mesh)
    first = (cls().prepare(store, config, jax.random.key(0)), engine.traced_arrays(config))
    group = engine.stack([engine.Runs(*first, np.uint32(seed)) for seed in range(runs)], mesh)

    def update(steps: int) -> object:
        return jax.block_until_ready(engine.advance(cls, config.split()[0], mesh, group, store, 0, steps))

    update(1)
    return update


def update() -> None:
    for name, learner, settings in (
        ("FairDICE, lambda = 0", "fairdice", {}),
        ("FairDICE, lambda > 0", "fairdice", {"lambda": 1e-4}),
        ("Cloning", "bc", {}),
        ("Fair IQL", "fair-iql", {"softness": 1.0, "expectile": 0.7, "total_train_steps": 10_000, "see_step": False}),
    ):
        run = updater(learner, 1, **PUBLISHED, **settings)
        # The unit is timed beside each sample, because a shared machine's speed drifts.
        samples = [(seconds(lambda: run(50)) / 50, unit_seconds()) for _ in range(5)]
        units = [update / unit for update, unit in samples]
        print(
            f"{name}: {statistics.median(units):.1f} units ({min(units):.1f} to {max(units):.1f}), "
            f"{1e3 * statistics.median(s for s, _ in samples):.1f} ms"
        )


def batched() -> None:
    import jax

    for size, settings in (("default", {}), ("published", PUBLISHED)):
        for runs in (1, 64):
            run = updater("fairdice", runs, **settings)
            steps = 50 if seconds(lambda: run(1)) < 0.5 else 3
            rate = runs * steps / seconds(lambda: run(steps))
            print(f"{size} size, {runs} run(s) on {jax.devices()[0].device_kind}: {rate:,.0f} updates a second in all")


def evaluation() -> None:
    import fairdice
    from fairdice.envs.catalogue import make_world
    from fairdice.envs.physics import mujoco
    from fairdice.evaluation.simulation import simulate

    for name in ("MO-HalfCheetah-v2", "MO-Swimmer-v2", "MO-Ant-v2"):
        data, world = fairdice.collect(name, quality="random", episodes=3), make_world(name, {"horizon": 100})
        for size, settings in (("default", {}), ("published", PUBLISHED)):
            policy = fairdice.train(data, learner="bc", total_train_steps=20, eval_episodes=0, **settings).policy
            simulate(policy, world, 100, 0)
            ratios = []
            for _ in range(3):
                whole = seconds(lambda: simulate(policy, world, 100, 0))
                ratios.append(whole / physics_seconds(mujoco, lambda: simulate(policy, world, 100, 0)))
            print(
                f"{name}, {size} size: {statistics.median(ratios):.2f} times the bare physics, "
                f"{1e3 * whole / 10_000:.3f} ms a step"
            )
        # A step of 256 episodes passes two of the unit's products.
        products = 2 * unit_seconds() / 256 * 10_000 / (whole / ratios[-1])
        print(f"{name}: the physics and the published policy's two large products alone take {1 + products:.2f} times")


def physics_seconds(mujoco: Any, work: Callable[[], object]) -> float:
    """The time of the same 100 episodes in a bare `mj_step` loop: recorded, then replayed one after another."""
    step, calls = mujoco.mj_step, []

    def record(model: Any, data: Any, count: int) -> None:
        calls.append((model, count, data.qpos.copy(), data.qvel.copy(), data.ctrl.copy()))
        step(model, data, count)

    mujoco.mj_step = record
    work()
    mujoco.mj_step = step
    assert len(calls) == 100 * 100, "an episode ended early"
    data, start = mujoco.MjData(calls[0][0]), time.perf_counter()
    for episode, (model, count, qpos, qvel, _) in enumerate(calls[:100]):
        mujoco.mj_resetData(model, data)
        data.qpos[:], data.qvel[:], ctrl = qpos, qvel, data.ctrl
        for call in calls[episode::100]:
            ctrl[:] = call[-1]
            step(model, data, count)
    return time.perf_counter() - start


def worlds() -> None:
    import numpy as np

    from fairdice.envs.catalogue import make_world
    from fairdice.evaluation.rollout import roll_out

    for name, action in (("Lending", 1), ("Attention", 100), ("College", [0.6]), ("Disease", 0)):
        world = make_world(name)
        actions = np.array([action] * world.width)
        taken = min(
            seconds(lambda: sum(1 for _ in roll_out(world, lambda: lambda *_: actions, range(world.width))))
            for _ in range(3)
        )
        print(f"{name}: {world.width * world.horizon / taken:,.0f} steps a second, {world.width:,} episodes at once")


def start(words: list[str], cores: list[int], **env: str) -> "subprocess.Popen[str]":
    pin = (lambda: os.sched_setaffinity(0, cores)) if cores else None
    return subprocess.Popen(
        [sys.executable, *words],
        env=os.environ | env,
        preexec_fn=pin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def command(words: str, cores: list[int], **env: str) -> str:
    import numpy as np

    if not Path("log.npz").exists():
        np.savez("log.npz", **make_log())
    process = start(["-m", "fairdice", *words.split(), "--dataset", "log.npz"], cores, **env)
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(output)
    return output


def compilations() -> None:
    for lambdas in ("0.001 0.1", "0 0.1"):
        grid = f"sweep --total_train_steps 50 --alpha 0 1 --beta 0.1 1 10 --seed 0 1 --lambda {lambdas}"
        count = command(grid, CORES, JAX_LOG_COMPILES="1").count("Compiling jit(advance)")
        print(f"24 points with lambda in {lambdas}: the update was compiled {count} time(s)")


def launch() -> None:
    for name in ("first", "repeated", "repeated", "repeated"):
        out, began = tempfile.mkdtemp(dir="."), time.time()
        command(f"train --config published --total_train_steps 1 --out {out}", CORES[:1])
        print(
            f"{name} run at the published size: {Path(out, 'metrics.jsonl').stat().st_mtime - began:.1f} s until "
            "its first update is logged"
        )


def cores() -> None:
    grid = "sweep --beta 0.1 1 --seed 0 1 2 3 --total_train_steps 5000"
    spin = ["-c", f"import runpy; print(runpy.run_path({__file__!r})['unit_seconds'](2000))"]
    times, units = [], []
    for used in (CORES[:1], CORES[:2]):
        command(grid.replace("0 1 2 3", "0"), used)  # fills the compilation cache
        times.append(seconds(lambda: command(grid, used)))
        processes = [start(spin, [core], OPENBLAS_NUM_THREADS="1") for core in used]
        units.append(statistics.mean(float(process.communicate()[0]) for process in processes))
    print(f"8 points: {times[0]:.0f} s on one core, {times[1]:.0f} s on two, {times[0] / times[1]:.2f} times as fast")
    print(f"This machine's limit, from two separate NumPy processes: {2 * units[0] / units[1]:.2f} times")


def memory() -> None:
    for points in (10, 200):
        command(f"sweep --beta 0.1 --total_train_steps 50 --seed {' '.join(map(str, range(points)))}", CORES)
        print(f"{points} points: at most {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:,.0f} MB")


PARTS = {part.__name__: part for part in (update, batched, evaluation, worlds, compilations, launch, cores, memory)}
ONE_CORE = ("update", "batched", "evaluation", "worlds")


def main(names: list[str]) -> None:
    if names[:1] == ["--inside"]:
        PARTS[names[1]]()
        return
    if not set(names) <= PARTS.keys():
        sys.exit(f"The parts are: {', '.join(PARTS)}")
    for name in names or PARTS:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            process = start(
                [__file__, "--inside", name],
                CORES[:1] if name in ONE_CORE else CORES,
                XDG_CACHE_HOME=folder,
                OPENBLAS_NUM_THREADS="1",
            )
            print(process.communicate()[0], end="", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
