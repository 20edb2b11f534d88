"""Driving a group of runs through their updates: metrics, checkpoints, and stopping a run that diverges."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jax.sharding import Mesh

from fairdice.base.errors import TrainingError, listing
from fairdice.config.run import Config
from fairdice.data.store import Store
from fairdice.training import engine
from fairdice.training.checkpoint import Checkpoint, save_checkpoint
from fairdice.training.folder import CHECKPOINT, Run, append_metrics
from fairdice.training.observer import Observer

_CHECKPOINT_COST = 0.05  # the most of the running time that writing checkpoints may take


@dataclass
class Member:
    """One run of a group."""

    run: Run
    config: Config
    latest: Checkpoint
    """At the last log line where everything was finite."""
    warnings: tuple[str, ...] = ()
    error: Exception | None = None


def _divergence(member: Member, metrics: dict[str, np.ndarray], start: int, stop: int) -> TrainingError:
    wrong = {name: ~np.isfinite(values.reshape(len(values), -1)).all(axis=1) for name, values in metrics.items()}
    first = min((int(steps.argmax()) for steps in wrong.values() if steps.any()), default=None)
    if first is None:
        cause = f"the learner's parameters are not finite by update {stop:,}"
    else:
        culprits = listing(name for name, steps in wrong.items() if steps[first])
        cause = f"{culprits} became non-finite at update {start + first + 1:,}"
    return TrainingError(
        f"Training diverged: {cause}. Lower the learning rates, raise --beta, or rescale the rewards. No policy was "
        f"saved; the last good checkpoint, of update {member.latest.step:,}, is {member.run.path / CHECKPOINT}."
    )


def _arrays(member: Member) -> engine.Runs:
    config = member.config
    return engine.Runs(member.latest.state, engine.traced_arrays(config.learner.solved()), np.uint32(config.run.seed))


def train_group(
    learner: type, members: Sequence[Member], size: int, store: Store, mesh: Mesh, observer: Observer
) -> None:
    """Train runs that share their static settings and step. Copies pad them to `size`, which was compiled already."""
    config = members[0].config
    step = members[0].latest.step
    static = config.learner.solved().split()[0]
    total = config.learner.total_train_steps
    interval = config.run.log_interval
    if step >= total:
        return
    observer.progress("Training", step / total)
    padded = [*members, *[members[0]] * (size - len(members))]
    runs = engine.stack([_arrays(member) for member in padded], mesh)
    logged_at = save_at = time.monotonic()
    sums: dict[str, np.ndarray] = {}
    while step < total and (alive := [(i, m) for i, m in enumerate(members) if m.error is None]):
        stop = min(step + engine.CHUNK, (step // interval + 1) * interval, total)
        advanced = engine.advancer(mesh)(learner, static, mesh, runs, store, step, stop)
        runs = runs._replace(state=advanced.state)
        metrics, finite = jax.device_get((advanced.metrics, advanced.finite))
        with np.errstate(invalid="ignore"):
            sums = {name: sums.get(name, 0) + values.sum(axis=1, dtype=np.float64) for name, values in metrics.items()}
        for index, member in alive:
            if not (finite[index] and all(np.isfinite(values[index]).all() for values in sums.values())):
                member.error = _divergence(
                    member, {name: values[index] for name, values in metrics.items()}, step, stop
                )
                save_checkpoint(member.run.path / CHECKPOINT, member.latest)
        step = stop
        if step % interval == 0 or step == total:
            now = time.monotonic()
            alive = [(i, m) for i, m in alive if m.error is None]
            for index, member in alive:
                means = {name: values[index] / (step - member.latest.step) for name, values in sums.items()}
                member.latest = Checkpoint(
                    engine.unstack(runs.state, index), step, member.latest.seconds + now - logged_at
                )
                append_metrics(member.run, {"step": step, **means})
                observer.metrics(member.run, {"step": step, **means})
            sums = {}
            logged_at = now
            if now >= save_at or step == total:
                for _, member in alive:
                    save_checkpoint(member.run.path / CHECKPOINT, member.latest)
                save_at = now + (time.monotonic() - now) / _CHECKPOINT_COST
        observer.progress("Training", step / total)
