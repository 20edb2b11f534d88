"""A sweep's folder: one run folder for each point, a manifest, and the table of results."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fairdice.base.errors import InputError
from fairdice.base.files import check_version, check_writable, read_json, write_json
from fairdice.base.text import write_csv
from fairdice.config.compat import point_spellings
from fairdice.config.fields import Flags
from fairdice.config.goal import MISSED
from fairdice.config.run import Config
from fairdice.sweeps.grid import varied
from fairdice.training.folder import RECORD, SWEEP, Run

VERSION = 1
RESULTS = "results.csv"
SCORES = ("nsw", "nsw_of_mean", "jain", "worst_return", "non_positive_episodes", "value", "cf_metric", "welfare")
OFFLINE_RANKED = ("score", "welfare", "total_return", "group_nsw")


class Sweep:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self._manifest: dict[str, Any] = {"format_version": VERSION, "id": uuid.uuid4().hex[:6], "points": {}}
        if (self.path / SWEEP).is_file():
            self._manifest = read_json(self.path / SWEEP)
            check_version(self.path, self._manifest.get("format_version"), VERSION)
        elif clash := next((name for name in (RECORD, RESULTS) if (self.path / name).exists()), None):
            raise InputError(f"{self.path} already holds {clash}, and is not a sweep's folder. Choose another --out.")
        self._results: dict[str, tuple[dict[str, object], Flags]] = {}

    @property
    def group(self) -> str:
        """The name under which Weights & Biases groups its runs."""
        return f"{self.path.name[:100]}-{self._manifest['id']}"

    def add(self, configs: Sequence[Config]) -> list[Run]:
        """Each point's run. A point is known by the settings that the user gave it, whatever the defaults become."""
        points = self._manifest["points"]
        known = {name.rpartition("_")[2]: name for name in points}
        shown = varied([config.identity() for config in configs])
        runs = []
        for config in configs:
            identity = config.identity()
            given = {name: value for name, value in identity.items() if name in config.given}
            digests = [_digest(own) for own in point_spellings(given)]
            digest = next((own for own in digests if own in known), digests[0])
            words = [
                f"{name}={Path(str(identity[name])).stem if name == 'dataset' else identity[name]}"
                for name in shown
                if name in given
            ]
            name = known.get(digest) or re.sub(r"[^\w.=+-]+", "-", "_".join(words) or "point")[:120] + f"_{digest}"
            points.setdefault(name, {"settings": config.flat(), "changed": []})
            runs.append(Run(self.path / name))
        return runs

    def note(self, run: Run, changed: Iterable[str] | None = None) -> None:
        """Record that a run's folder has been written to, or what has changed under it."""
        self._results.pop(run.path.name, None)
        if changed is not None:
            self._manifest["points"][run.path.name]["changed"] = list(changed)

    def save(self) -> None:
        check_writable(self.path / SWEEP)
        write_json(self.path / SWEEP, self._manifest)
        if rows := [_joined(row, settings) for row, settings in self.results()]:
            header = list(dict.fromkeys(name for row in rows for name in row))
            write_csv(self.path / RESULTS, header, ([_cell(row.get(name)) for name in header] for row in rows))

    def results(self) -> list[tuple[dict[str, object], Flags]]:
        """The outcome and the settings of each point that has finished or failed, in this command or an earlier one."""
        points = self._manifest["points"]
        for name, point in points.items():
            if name not in self._results and ((run := Run(self.path / name)).finished or run.failure):
                row = {**result_row(run), "changed": " and ".join(point["changed"])}
                self._results[name] = row, run.config if run.started else point["settings"]
        return [self._results[name] for name in points if name in self._results]


def _joined(row: dict[str, object], settings: Flags) -> dict[str, object]:
    return row | {f"{name}_setting" if name in row else name: value for name, value in settings.items()}


def _digest(settings: Flags) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]


def result_row(run: Run) -> dict[str, object]:
    summary = run.summary if run.finished else {}
    evaluation = summary.get("evaluation") or {}
    offline = summary.get("offline") or {}
    ends = offline.get("intervals", {})
    counted = [own for own, name in enumerate(summary.get("objectives", ())) if name in summary["counted_objectives"]]
    constraints = summary.get("constraints")
    front = evaluation.get("front") or {}
    correlations = front.get("rank_correlation") or [None]
    return {
        "run": run.path.name,
        "status": "ok" if run.finished else "failed",
        **{name: evaluation.get(name) for name in SCORES},
        **{name: front.get(name) for name in ("hypervolume", "sparsity")},
        "rank_correlation": None if None in correlations else min(correlations),
        "mean_return": evaluation.get("mean_return"),
        "total_return": sum(evaluation["mean_return"][own] for own in counted) if evaluation else None,
        **{f"offline_{name}": offline.get(name) for name in ("value", "cf_metric", "cannot_tell")},
        **{
            f"offline_{name}{end}": figure
            for name in OFFLINE_RANKED
            for end, figure in zip(
                ("", "_low", "_high"), [offline.get(name), *ends.get(name, [None, None])], strict=True
            )
        },
        "group_nsw": evaluation.get("group_nsw"),
        "missed_constraints": sum(own["verdict"] == MISSED for own in constraints) if constraints else None,
        "effective_sample_share": summary.get("effective_sample_share"),
        "seconds": summary.get("seconds"),
        "error": None if run.finished else run.failure,
    }


def _cell(value: object) -> object:
    """A value as its flag would take it."""
    if isinstance(value, list):
        return ",".join(map(str, value))
    return json.dumps(value) if isinstance(value, dict) else value
