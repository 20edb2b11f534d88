"""Weights & Biases: one of its runs for each of ours. Nothing that goes wrong here stops training."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fairdice.base.errors import require
from fairdice.base.files import plain
from fairdice.config.run import Config
from fairdice.training.folder import POLICY, Run
from fairdice.training.observer import Observer

log = logging.getLogger("fairdice")

MOST_SERIES = 16
"""A longer vector, such as GroupFair's 100 weights, is logged as a histogram."""
_LOCAL_ONLY = ("course", "marks", "env_kwargs", "references")
_TIMEOUTS = {"init_timeout": 20, "finish_timeout": 60, "login_timeout": 60}


class WeightsAndBiases(Observer):
    def __init__(self, group: str | None) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # the user asked for logging, not for crash reports
        self._wandb = require("wandb", "--wandb")
        self._group = group
        self._unreachable = False
        self._open: dict[Path, Any] = {}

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
            with self._harmless(run):
                self._open[run.path] = self._start(run, config)

    def _start(self, run: Run, config: Config) -> Any:
        # An agent has chosen the run's id and project already, and has locked the settings that it sweeps.
        identity = {
            "id": run.record["id"],
            "resume": "allow",
            "project": config.run.wandb_project,
            "entity": config.run.wandb_entity,
        }
        options = {
            **({} if "WANDB_SWEEP_ID" in os.environ else identity),
            "name": run.path.name,
            "group": self._group,
            "tags": [config.run.tag[:64]] if config.run.tag else None,
            "config": config.flat(),
            "dir": os.environ.get("WANDB_DIR") or run.path,
            "reinit": "create_new",
        }
        quiet = {"silent": True, "console": "off", **_TIMEOUTS}
        if not self._unreachable:
            try:
                return self._wandb.init(**options, settings=self._wandb.Settings(**quiet))
            except Exception as error:
                self._unreachable = True
                log.warning(
                    f"Weights & Biases is not reachable ({error}). Logging offline: upload later with `wandb sync`."
                )
        return self._wandb.init(**{**options, "resume": None}, settings=self._wandb.Settings(**quiet, mode="offline"))

    def metrics(self, run: Run, line: Mapping[str, object]) -> None:
        if run.path in self._open:
            with self._harmless(run):
                self._open[run.path].log(self._flatten(line), step=line["step"])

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

    def _publish(self, remote: Any, run: Run) -> None:
        summary = run.summary
        scores = {
            name: summary[name]
            for name in ("evaluation", "offline", "data", "effective_sample_share", "seconds")
            if summary[name]
        }
        remote.log(self._flatten(scores))
        remote.summary["warnings"] = summary["warnings"]
        artifact = self._wandb.Artifact(f"policy-{run.record['id']}", type="model")
        artifact.add_file(str(run.path / POLICY), policy="immutable", skip_cache=True)
        remote.log_artifact(artifact)

    def close(self) -> None:
        for remote in self._open.values():
            with contextlib.suppress(Exception):
                remote.finish(exit_code=1)
