"""Weights & Biases: one of its runs for each of ours. Nothing that goes wrong here stops training."""

import contextlib
import io
import logging
import os
import shlex
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fairdice.base.errors import require
from fairdice.base.files import plain
from fairdice.config.run import Config, wandb_project
from fairdice.tracking.exhibits import Exhibitor, Exhibits
from fairdice.training.folder import POLICY, Run
from fairdice.training.observer import Observer

if TYPE_CHECKING:
    import wandb

log = logging.getLogger("fairdice")

MOST_SERIES = 16
"""A longer vector, such as GroupFair's 100 weights, is logged as a histogram."""
_SCORES = ("evaluation", "offline", "data", "auto", "effective_sample_share", "seconds")
_LOCAL_ONLY = ("course", "marks", "env_kwargs", "references")
_TIMEOUTS = {"init_timeout": 20, "finish_timeout": 60, "login_timeout": 60}


@contextlib.contextmanager
def _without_keyboard() -> Iterator[None]:
    """In a terminal the client would ask for a login, unseen behind the progress bar. Elsewhere it raises."""
    keyboard = sys.stdin
    sys.stdin = io.StringIO()
    try:
        yield
    finally:
        sys.stdin = keyboard


class WeightsAndBiases(Observer):
    def __init__(self, group: str | None, exhibitor: Exhibitor | None = None) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # the user asked for logging, not for crash reports
        self._wandb = require("wandb", "--wandb")
        self._group = group
        self._exhibitor = exhibitor
        self._unreachable = False
        self._open: dict[Path, wandb.Run] = {}

    @contextlib.contextmanager
    def _harmless(self, run: Run) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._open.pop(run.path, None)
            log.warning(
                f"Weights & Biases failed for {run.path} ({error}). Training goes on, and local files are complete."
            )

    def begin(self, run: Run, config: Config) -> None:
        if config.run.wandb:
            with self._harmless(run), _without_keyboard():
                self._open[run.path] = self._start(run, config)

    def _start(self, run: Run, config: Config) -> "wandb.Run":
        if not self._unreachable:
            try:
                return self._init(run, config, run.record["id"], offline=False)
            except Exception as error:
                self._unreachable = True
                log.warning(f"Weights & Biases is not reachable, or has no login ({error}). Logging offline.")
        # The client holds on to the id of an attempt that failed.
        remote = self._init(run, config, f"{run.record['id']}-{uuid.uuid4().hex[:4]}", offline=True)
        log.warning(f"Upload {run.path.name} later with: wandb sync {shlex.quote(str(Path(remote.dir).parent))}")
        return remote

    def _init(self, run: Run, config: Config, run_id: str, offline: bool) -> "wandb.Run":
        # An agent has chosen the run's id and project already, and has locked the settings that it sweeps.
        identity = {
            "id": run_id,
            "resume": None if offline else "allow",
            "project": wandb_project(config.run.wandb_project),
            "entity": config.run.wandb_entity,
        }
        timeouts = {name: seconds for name, seconds in _TIMEOUTS.items() if f"WANDB_{name.upper()}" not in os.environ}
        remote: wandb.Run = self._wandb.init(
            **({} if "WANDB_SWEEP_ID" in os.environ else identity),
            name=os.environ.get("WANDB_NAME") or run.path.name,
            group=os.environ.get("WANDB_RUN_GROUP") or self._group,
            tags=[config.run.tag[:64]] if config.run.tag else None,
            config=config.flat(),
            dir=Path(os.environ.get("WANDB_DIR") or run.path).absolute(),
            reinit="create_new",
            mode="offline" if offline else None,
            settings=self._wandb.Settings(silent=True, console="off", **timeouts),
        )
        return remote

    def metrics(self, run: Run, line: Mapping[str, object]) -> None:
        if run.path in self._open:
            with self._harmless(run):
                self._open[run.path].log(self._flatten(line), step=plain(line["step"]))

    def _flatten(self, values: Mapping[str, object], prefix: str = "") -> dict[str, object]:
        flat: dict[str, object] = {}
        for name, value in values.items():
            if isinstance(value, Mapping):
                flat |= {} if name in _LOCAL_ONLY else self._flatten(value, f"{prefix}{name}/")
            elif not isinstance(value := plain(value), list):
                flat[prefix + name] = value
            elif not all(isinstance(item, int | float) for item in value):
                continue  # tables and text stay in the local summary
            elif len(value) <= MOST_SERIES:
                flat |= {f"{prefix}{name}/{position}": item for position, item in enumerate(value)}
            else:
                flat[prefix + name] = self._wandb.Histogram(value)
        return flat

    def end(self, run: Run, error: Exception | None) -> None:
        if (remote := self._open.pop(run.path, None)) is None:
            return
        with self._harmless(run):
            try:
                remote.summary.update({"status": "failed", "error": str(error)} if error else {"status": "ok"})
                if error is None:
                    self._publish(remote, run)
            finally:
                remote.finish(exit_code=1 if error else 0)

    def _publish(self, remote: "wandb.Run", run: Run) -> None:
        summary = run.summary
        remote.log(self._flatten({name: summary[name] for name in _SCORES if summary.get(name)}))
        remote.summary["warnings"] = summary["warnings"]
        artifact = self._wandb.Artifact(f"policy-{run.record['id']}", type="model")
        # `wandb sync` reads it from this path, in whatever folder that command is given.
        artifact.add_file(str((run.path / POLICY).absolute()), policy="immutable", skip_cache=True)
        remote.log_artifact(artifact)
        if self._exhibitor:
            remote.log(self._media(self._exhibitor(run)))

    def _media(self, exhibits: Exhibits) -> dict[str, object]:
        from PIL import Image

        media: dict[str, object] = {"conclusion": exhibits.conclusion}
        for name, picture in exhibits.pictures.items():
            media[f"pictures/{name}"] = self._wandb.Image(Image.open(io.BytesIO(picture)))
        for name, rows in exhibits.tables.items():
            media[f"tables/{name}"] = self._wandb.Table(list(rows[0]), [plain([*row.values()]) for row in rows])
        return media

    def close(self) -> None:
        for remote in self._open.values():
            with contextlib.suppress(Exception):
                remote.finish(exit_code=1)
